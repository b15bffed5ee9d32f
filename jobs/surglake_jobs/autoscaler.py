"""Asking Ray's autoscaler for nodes. It does not publish its groups, so only asking reveals them."""

import logging
import time
from collections.abc import Mapping, Sequence
from typing import Any

from surglake_jobs.nodes import NODE_LABEL, gcs, live_nodes

REMINDER_S = 300.0
_ANSWER_S = 30.0
"""The autoscaler looks every five seconds, so one that is silent for this long has stopped."""


def may_grow() -> bool:
    """The autoscaler's first version does not say when it cannot, so it is never waited for."""
    if not any(node.group for node in live_nodes()):
        return False
    from ray.autoscaler.v2.utils import is_autoscaler_v2

    return bool(is_autoscaler_v2(fetch_from_server=True, gcs_client=gcs()))


def add_nodes(bundles: Sequence[Mapping[str, float]], waiting: str) -> None:
    """Return once new nodes hold these bundles, or it is known that none will. Says `waiting` meanwhile."""
    if not may_grow():
        return
    from ray.util.placement_group import placement_group, remove_placement_group

    elsewhere = {NODE_LABEL: f"!in({','.join(node.id for node in live_nodes())})"}
    request = placement_group(list(bundles), bundle_label_selector=[elsewhere] * len(bundles))
    said, due, heard, seen = "", 0.0, time.monotonic(), None
    try:
        while not request.wait(timeout_seconds=1):
            state, now = _autoscaler_state(), time.monotonic()
            if any(request.id.hex() in gang.details for gang in state.infeasible_gang_resource_requests):
                return
            if seen != (seen := state.last_seen_cluster_resource_state_version):
                heard = now
            is_starting = bool(state.pending_instances or state.pending_instance_requests)
            if not is_starting and now - heard > _ANSWER_S:
                return
            failures = [
                f". The last launch failed: {failed.reason}" for failed in state.failed_instance_requests
            ]
            if (message := waiting + "".join(failures[-1:])) != said or now >= due:
                logging.getLogger("surglake").warning(message)
                said, due = message, now + REMINDER_S
    finally:
        remove_placement_group(request)


def _autoscaler_state() -> Any:
    from ray.core.generated.autoscaler_pb2 import GetClusterStatusReply

    return GetClusterStatusReply.FromString(gcs().get_cluster_status()).autoscaling_state

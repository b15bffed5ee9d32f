"""The GPUs that Ray's workers may use. A node advertises its cards whether or not torch can run on them."""

import os
from dataclasses import dataclass, field
from typing import Any

from surglake.devices import (
    AUTO,
    CPU,
    CUDA,
    ask_for_device,
    report_faults,
    usable_gpus,
    wanted_device,
    why_no_card,
)
from surglake.models.gpu_probe import try_cards_apart
from surglake_jobs import autoscaler
from surglake_jobs.cluster import connect, is_callers, is_embedded, is_external
from surglake_jobs.nodes import NODE_LABEL, live_nodes
from surglake_schemas.errors import UsageError

_HELD_BY_ANOTHER_JOB = ("out of memory", "busy or unavailable")

_node_faults: dict[str, str | None] = {}
_asked_in_vain: set[str] = set()
"""The jobs for which the autoscaler would add no GPU."""


@dataclass(frozen=True)
class Gpus:
    by_node: dict[str, int] = field(default_factory=dict)
    left_out: tuple[str, ...] = ()
    """Nodes with a card that does not work. Ray picks the card, so one is enough to rule out its node."""

    @property
    def count(self) -> int:
        return sum(self.by_node.values())

    @property
    def placement(self) -> dict[str, Any]:
        """Ray's options that keep work for a GPU off those nodes."""
        if not (self.left_out and self.by_node):
            return {}
        return {"label_selector": {NODE_LABEL: f"!in({','.join(self.left_out)})"}}


def has_gpu() -> bool:
    """Without starting an embedded Ray, which a run with nothing to do never needs."""
    if not (is_external() or is_callers()):
        return bool(usable_gpus())
    connect()
    return cluster_gpus().count > 0


def use_device(name: str) -> None:
    """A GPU that does not work is refused before any work. A cluster's are tried on connecting to it."""
    ask_for_device(name)
    if name != AUTO and not is_external():
        usable_gpus()


def cluster_gpus() -> Gpus:
    """Of the Ray that this process has joined. If none is up, this waits for the autoscaler to add one."""
    import ray

    wanted = wanted_device()
    if wanted == CPU:
        return Gpus()
    if is_embedded():  # It was given only cards that work.
        return Gpus({node.id: int(node.gpus) for node in live_nodes() if node.gpus})
    if wanted not in (AUTO, CUDA):
        raise UsageError(f"On a cluster, Ray picks each worker's card: choose cuda, not {wanted}")
    job = ray.get_runtime_context().get_job_id()
    if job not in _asked_in_vain and not any(node.gpus for node in live_nodes()):
        autoscaler.add_nodes([{"GPU": 1}], "No GPU is up: waiting for the autoscaler, which may add one")
    nodes = {node.id: node for node in live_nodes() if node.gpus}
    if not nodes:
        _asked_in_vain.add(job)
    advertised = {node.id: int(node.gpus) for node in nodes.values()}
    _probe({node_id: count for node_id, count in advertised.items() if node_id not in _node_faults})
    left_out = tuple(node_id for node_id in nodes if _node_faults[node_id])
    working = {node_id: count for node_id, count in advertised.items() if node_id not in left_out}
    faults = [f"on {nodes[node_id].address}, {_node_faults[node_id]}" for node_id in left_out]
    report_faults(wanted, faults, any_works=bool(working))
    return Gpus(working, left_out)


def faulty_nodes() -> set[str]:
    """Those that `cluster_gpus` has left out so far."""
    return {node_id for node_id, fault in _node_faults.items() if fault}


def use_reserved_device() -> None:
    """In a worker. Ray lets one that reserved no GPU see them all."""
    import ray

    ask_for_device(CUDA if ray.get_gpu_ids() else CPU)
    # Then no library can open a context on a card either. A task's process may yet be given a GPU.
    if not ray.get_gpu_ids() and ray.get_runtime_context().get_actor_id():
        os.environ["CUDA_VISIBLE_DEVICES"] = ""


def _probe(advertised: dict[str, int]) -> None:
    """A probe reserves nothing, so it does not wait for other jobs."""
    import ray
    from ray.exceptions import RayError
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    probe = ray.remote(num_cpus=0)(_fault_of_node)
    answers = {
        node_id: probe.options(
            scheduling_strategy=NodeAffinitySchedulingStrategy(node_id, soft=False)
        ).remote(count)
        for node_id, count in advertised.items()
    }
    for node_id, answer in answers.items():
        try:
            _node_faults[node_id] = ray.get(answer)
        except RayError as error:
            _node_faults[node_id] = f"the probe did not run ({type(error).__name__})"


def _fault_of_node(advertised: int) -> str | None:
    if absence := why_no_card():
        return absence
    cards = try_cards_apart()[:advertised]
    for _, fault in cards:
        if fault and not any(words in fault for words in _HELD_BY_ANOTHER_JOB):
            return fault
    return f"torch sees {len(cards)} of {advertised} cards" if len(cards) < advertised else None

"""The application for `serve deploy`: gateways behind Serve's proxy, in front of the streams' owners."""

import gc
from typing import Any

from ray import serve

from surglake.lake import Lake
from surglake.storage.s3 import give_up_quickly
from surglake_jobs.capacity import Need, check_room
from surglake_jobs.cluster import check_reachable
from surglake_schemas.errors import UsageError
from surglake_schemas.manifest import Manifest
from surglake_schemas.settings.base import resolve
from surglake_schemas.settings.serve import ServeSettings
from surglake_serving.actors import reach_owner
from surglake_serving.catalog import choose_models
from surglake_serving.http.accounts import read_token
from surglake_serving.http.backlog import Backlog
from surglake_serving.http.gateway import gateway
from surglake_serving.shards import Shard, as_one
from surglake_serving.stages.deployments import COMMON_OPTIONS, bind_stages
from surglake_serving.stages.environment import QUICK_CALLS

_GATEWAY_CPUS = 0.05


@serve.ingress()
class Gateway:
    def __init__(self, settings: ServeSettings, models: dict[str, Manifest], handles: dict[str, Any]) -> None:
        give_up_quickly()
        app, self._settings = serve.get_replica_context().app_name, settings
        self._owners = [
            reach_owner(app, Shard(number, settings.owners), settings, models, handles)
            for number in range(settings.owners)
        ]

    def __serve_build_asgi_app__(self) -> Any:
        app = gateway(as_one(self._owners, self._settings.max_streams), self._settings, read_token())
        app.add_middleware(Backlog)
        gc.freeze()
        return app


def build(arguments: dict[str, Any]) -> Any:
    """`arguments` are `ServeSettings`: the `args` of infra/serve.yaml."""
    settings = resolve(ServeSettings, arguments)
    lake = Lake(settings.lake)
    if lake.root.is_local and lake.root.uri != settings.lake.rstrip("/"):
        raise UsageError(
            f"Replicas start in other folders: lake is s3://... or a full path, not {settings.lake!r}"
        )
    check_reachable(lake)
    models = choose_models(lake, settings.models)
    # A cluster's processes do not inherit ours. The owners inherit the gateway's.
    environment = {"runtime_env": {"env_vars": QUICK_CALLS}}
    stages, needs = bind_stages(settings, models, environment)
    check_room("The server", *needs, Need("gateway", settings.gateways, _GATEWAY_CPUS))
    deployment = serve.deployment(
        Gateway,
        name="gateway",
        num_replicas=settings.gateways,
        ray_actor_options={"num_cpus": _GATEWAY_CPUS, **environment},
        # Above the guard's limit, so that it refuses where Serve would queue without bound.
        max_ongoing_requests=2 * settings.max_requests,
        **COMMON_OPTIONS,
    )
    return deployment.bind(settings, models, stages)

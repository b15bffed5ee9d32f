"""The application for `serve deploy`: gateways behind Serve's proxy, and one actor that owns the streams."""

from collections.abc import Iterator, MutableMapping
from functools import partial
from typing import Any, cast

import ray
from ray import serve
from ray.exceptions import RayActorError
from ray.experimental import internal_kv

from surglake.lake import Lake
from surglake_jobs.cluster import check_reachable
from surglake_schemas.errors import UsageError
from surglake_schemas.manifest import Manifest
from surglake_schemas.settings.base import resolve
from surglake_schemas.settings.serve import ServeSettings
from surglake_serving.catalog import choose_models
from surglake_serving.http.accounts import read_token
from surglake_serving.http.backlog import Backlog
from surglake_serving.http.gateway import gateway
from surglake_serving.operations import Operations
from surglake_serving.service import Service
from surglake_serving.stages.chain import Deployments
from surglake_serving.stages.deployments import COMMON_OPTIONS, bind_stages, reach


class _ClusterCopies(MutableMapping[str, bytes]):
    """In the cluster's own key-value store, which outlives every replica and actor."""

    def __init__(self, namespace: str) -> None:
        self._namespace = namespace

    def __getitem__(self, key: str) -> bytes:
        if (value := internal_kv._internal_kv_get(key, namespace=self._namespace)) is None:
            raise KeyError(key)
        return cast(bytes, value)

    def __setitem__(self, key: str, value: bytes) -> None:
        internal_kv._internal_kv_put(key, value, overwrite=True, namespace=self._namespace)

    def __delitem__(self, key: str) -> None:
        internal_kv._internal_kv_del(key, namespace=self._namespace)

    def __iter__(self) -> Iterator[str]:
        return (key.decode() for key in internal_kv._internal_kv_list("", namespace=self._namespace))

    def __len__(self) -> int:
        return sum(1 for _ in self)


class Owner:
    """Ray lets only one live actor have a name, so no stream ever has two owners.

    It ends with the gateway that started it, and so follows every upgrade. The next one reads the copies.
    """

    def __init__(
        self, name: str, settings: ServeSettings, models: dict[str, Manifest], handles: dict[str, Any]
    ) -> None:
        self._service = Service(settings, models, reach(handles), _ClusterCopies(name)).operations()

    async def call(self, operation: str, *arguments: Any) -> Any:
        await self._service.start()
        return await getattr(self._service, operation)(*arguments)


@serve.ingress()
class Gateway:
    def __init__(self, settings: ServeSettings, models: dict[str, Manifest], handles: dict[str, Any]) -> None:
        name = f"surglake-streams-{serve.get_replica_context().app_name}"
        owner = ray.remote(Owner).options(name=name, get_if_exists=True, num_cpus=0, max_concurrency=10_000)
        self._find_owner = partial(owner.remote, name, settings, models, handles)
        self._settings, self._owner = settings, self._find_owner()
        self._link = Deployments(self._call_once, (RayActorError,))

    def __serve_build_asgi_app__(self) -> Any:
        service = Operations.through(partial(self._link.ask, timeout_s=None))
        app = gateway(service, self._settings, read_token())
        app.add_middleware(Backlog)
        return app

    async def _call_once(self, *arguments: Any) -> Any:
        owner = self._owner
        try:
            return await owner.call.remote(*arguments)
        except RayActorError:
            # Once: dropping the handle that made a new owner would end that one too.
            if self._owner is owner:
                self._owner = self._find_owner()
            raise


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
    deployment = serve.deployment(
        Gateway,
        name="gateway",
        num_replicas=settings.gateways,
        ray_actor_options={"num_cpus": 0.05},
        # Above the guard's limit, so that it refuses where Serve would queue without bound.
        max_ongoing_requests=2 * settings.max_requests,
        **COMMON_OPTIONS,
    )
    return deployment.bind(settings, models, bind_stages(settings, models))

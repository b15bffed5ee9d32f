"""The stages as Ray Serve deployments, each with its own replicas and resources."""

import asyncio
import gc
import logging
import os
import re
import secrets
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import ray
from ray import serve
from ray._common.network_utils import build_address
from ray._common.tls_utils import add_port_to_grpc_server
from ray.exceptions import ObjectLostError, RayActorError
from ray.serve._private import replica as serve_replica
from ray.serve.exceptions import DeploymentUnavailableError

from surglake.lake import Lake
from surglake.storage.s3 import give_up_quickly
from surglake_jobs.capacity import Need, room_for
from surglake_jobs.cluster import is_verbose
from surglake_jobs.gpus import Gpus, cluster_gpus, use_reserved_device
from surglake_jobs.nodes import live_nodes
from surglake_schemas.errors import StorageError, SurglakeError, UsageError
from surglake_schemas.manifest import Manifest
from surglake_schemas.settings.serve import ImageStageSettings, ServeSettings, StageName, StageSettings
from surglake_serving.catalog import stages_of
from surglake_serving.loopback import is_loopback
from surglake_serving.stages.background import STAGES, Background
from surglake_serving.stages.chain import Deployments
from surglake_serving.stages.gpu_loans import on_borrowed_gpu
from surglake_serving.stages.gpu_shares import READS_IMAGES, gpu_shares
from surglake_serving.stages.workers import Workers

COMMON_OPTIONS = {
    # A dead replica is replaced only after a check has found it.
    "health_check_period_s": 1,
    "graceful_shutdown_wait_loop_s": 0.1,
    "graceful_shutdown_timeout_s": 5,
    "logging_config": {"enable_access_log": False},
}
_AUTOSCALING = {
    # A request is a batch. With more than one at a time, on average, frames are waiting for each other.
    "target_ongoing_requests": 1,
    "look_back_period_s": 15,
    "upscale_delay_s": 10,
    "downscale_delay_s": 120,
}
_MOST_THREADS = 8


class Replica:
    def __init__(
        self,
        name: StageName,
        lake: str,
        models: list[str],
        own: StageSettings,
        loan: Callable[..., Any] | None,
    ) -> None:
        """`loan` is `on_borrowed_gpu`, if analyses may use one."""
        _keep_to_loopback()
        give_up_quickly()
        use_reserved_device()
        cores = int(ray.cluster_resources().get("CPU", 1)) // own.replicas
        self._workers = Workers(name, own.threads or max(1, min(cores, os.cpu_count() or 1, _MOST_THREADS)))
        self._stage, self._loan = STAGES[name](Lake(lake)), loan
        # A full collection over torch's objects takes a quarter second: one now, and none later.
        gc.disable()
        for model in models:
            self._prepare(model)
        gc.collect()
        gc.freeze()
        gc.enable()

    async def run(self, method: str, *arguments: Any) -> Any:
        if method == "prepare":
            # A new version loads beside the workers, which go on answering the running streams.
            return await asyncio.to_thread(self._prepare, *arguments)
        job = partial(getattr(self._stage, method), *arguments)
        if method == "analyse" and self._loan is not None:
            job = partial(self._loan, partial(_analyse, self._stage.lake, *arguments), job)
        return await self._workers.run(job)

    def _prepare(self, model: str) -> None:
        try:
            self._stage.prepare(model)
        except Exception as error:
            kind = StorageError if isinstance(error, StorageError | OSError) else SurglakeError
            raise kind(f"{model} cannot be loaded: {error}") from error


def _analyse(lake: Lake, *arguments: Any) -> None:
    Background(lake).analyse(*arguments)


def _keep_to_loopback() -> None:
    """Serve gives each replica a port on every interface, even on a Ray that is private to this machine."""
    if is_loopback(address := ray.util.get_node_ip_address()):
        serve_replica.add_port_to_grpc_server = lambda server, _: add_port_to_grpc_server(
            server, build_address(address, 0)
        )


def bind_stages(
    settings: ServeSettings, models: Mapping[str, Manifest], actor_options: Mapping[str, Any] | None = None
) -> tuple[dict[str, Any], list[Need]]:
    """Only those that these models and the review page need, since each costs a process; and their needs."""
    users = {name: [m.id for m in models.values() if name in stages_of(m)] for name in STAGES}
    stages = {name: getattr(settings, name) for name in STAGES if users[name] or name == "background"}
    # Asking would wake a GPU group that is at zero.
    may_use_gpu = any(
        own.gpus or (own.gpus is None and name in READS_IMAGES and users[name])
        for name, own in stages.items()
    )
    gpus = cluster_gpus() if may_use_gpu else Gpus()
    shares = gpu_shares(stages, gpus.count)
    bound, needs = dict[str, Any](), []
    for name, own in stages.items():
        if own.gpus and not gpus.count:
            raise UsageError(
                f"{name}.gpus asks for a GPU, and none is in use: unset it, or check the option `device`"
            )
        held, borrowed = (0.0, shares[name]) if name == "background" else (shares[name], 0.0)
        resources = {"num_cpus": own.cpus, "num_gpus": held, **(gpus.placement if held else {})}
        deployment = serve.deployment(
            Replica,
            name=name,
            ray_actor_options={**resources, **(actor_options or {})},
            # The owners of the streams bound what they send.
            max_ongoing_requests=1000,
            **replica_options(own, gpus.count if held else 0),
            **COMMON_OPTIONS,
        )
        loan = partial(on_borrowed_gpu, borrowed, gpus.placement.get("label_selector")) if borrowed else None
        bound[name] = deployment.bind(name, settings.lake, users[name], own, loan)
        needs.append(Need(f"{name} replica", own.replicas, own.cpus, held))
    return bound, needs


def replica_options(own: StageSettings, gpus: int) -> dict[str, Any]:
    """A fixed number of replicas, or a range. `gpus` is how many cards the stage can spread over."""
    most = own.replicas
    if isinstance(own, ImageStageSettings):
        by_cores = sum(max(1, int(node.cpus) // _MOST_THREADS) for node in live_nodes() if node.cpus)
        most = own.max_replicas or gpus or by_cores
    if most <= own.replicas:
        return {"num_replicas": own.replicas}
    return {"autoscaling_config": {"min_replicas": own.replicas, "max_replicas": most, **_AUTOSCALING}}


def deploy_stages(settings: ServeSettings, models: Mapping[str, Manifest]) -> dict[str, Any]:
    """Handles for a caller outside Serve, once every model is loaded."""
    (stages, needs), suffix = bind_stages(settings, models), secrets.token_hex(3)
    if not is_verbose():
        logging.getLogger("ray.serve").addFilter(lambda _: False)  # Serve resets its level.
    serve.start(proxy_location="Disabled")
    targets = [serve.RunTarget(stage, f"surglake-{name}-{suffix}", None) for name, stage in stages.items()]
    try:
        with room_for("The server", *needs, are_replicas=True):
            return dict(zip(stages, serve.run_many(targets), strict=True))
    except RuntimeError as error:
        raise SurglakeError(f"The models did not start: {_causes(targets) or error}") from error


def _causes(targets: list[serve.RunTarget]) -> str:
    """Serve's own error names only the deployment. The replica's is at the end of a traceback."""
    applications = serve.status().applications
    return "; ".join(
        re.split(f"(?:{SurglakeError.__name__}|{StorageError.__name__}): ", status.message)[-1].strip()
        for target in targets
        for status in applications[target.name].deployments.values()
        if status.status == "DEPLOY_FAILED"
    )


def reach(handles: Mapping[str, Any]) -> Deployments:
    return Deployments(
        lambda stage, *arguments: handles[stage].run.remote(*arguments),
        (RayActorError, ObjectLostError, DeploymentUnavailableError),
    )

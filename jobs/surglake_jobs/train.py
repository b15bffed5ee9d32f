"""Training on Ray Train."""

import logging
import tempfile
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from threading import Event

from surglake.bundle import Bundle
from surglake.lake import Lake
from surglake.lake.repair import mending
from surglake.training import runs
from surglake.training.plan import Request, make_plan
from surglake.training.recipes import with_recipe
from surglake_jobs.capacity import MOST_CPUS_PER_WORKER, Need, cpus_for_each, require_room, room_for
from surglake_jobs.cluster import check_reachable, connect, is_at_hand, is_external, is_verbose
from surglake_jobs.gpus import Gpus, cluster_gpus, has_gpu
from surglake_jobs.progress import progress_bar
from surglake_schemas.errors import SurglakeError
from surglake_schemas.manifest import PHASE_MODEL


@mending
def train(lake: Lake, request: Request, workers: int = 1, part_of: str | None = None) -> Bundle:
    """Train and register a model, unless its newest version is up to date. A broken run continues.

    A new part of the phase model `part_of` makes do with a model that has the same settings and data.
    """
    check_reachable(lake)
    request = with_recipe(lake, request, has_gpu, part_of)

    def execute(run: runs.Run) -> None:
        if request.has_gpu and not has_gpu():
            logging.getLogger("surglake").warning(
                "%s keeps its recipe for a GPU, which is slow on a CPU. A new name would get the CPU's",
                request.name,
            )
        manifest = run.plan.manifest
        is_head = manifest.spots_tools or manifest.settings.get("architecture") == "dino"
        if (is_head or manifest.role == PHASE_MODEL) and workers == 1 and not (is_at_hand() or has_gpu()):
            _in_this_process(run)
        else:
            on_ray(run, workers)

    return runs.train(lake, make_plan(lake, request), execute, any_name=part_of is not None)


def _in_this_process(run: runs.Run) -> None:
    """For a small network, much of whose time would go on starting Ray Train."""
    import torch

    cores = torch.get_num_threads()
    torch.set_num_threads(min(cores, MOST_CPUS_PER_WORKER))
    try:
        with _showing_progress(run):
            run.work()
    finally:
        torch.set_num_threads(cores)


def on_ray(run: runs.Run, workers: int) -> None:
    allocation = Allocation.of(workers)
    with room_for(f"Training {run.plan.manifest.name}", allocation.need), _showing_progress(run):
        allocation.train(run)


@contextmanager
def _showing_progress(run: runs.Run) -> Iterator[None]:
    done = Event()
    with ThreadPoolExecutor(1) as thread:
        thread.submit(_show_progress, run, done)
        try:
            yield
        finally:
            done.set()


@dataclass(frozen=True)
class Allocation:
    """How many workers train one model, what each gets, and how many such teams work at once."""

    workers: int
    teams: int
    cpus: int
    gpus: Gpus
    across_nodes: bool

    @classmethod
    def of(cls, workers: int, teams: int = 1) -> "Allocation":
        connect()
        each = min(cluster_gpus().count, 1)
        require_room("Training", Need("worker", workers, 1, each))
        gpus = cluster_gpus()
        # Teams are counted on the whole cluster: those that find it busy begin as others leave.
        teams = max(1, min(teams, (gpus.count or connect().cpus) // workers))
        return cls(workers, teams, cpus_for_each(workers * teams, each), gpus, is_external())

    @property
    def need(self) -> Need:
        """Of one team."""
        return Need("worker", self.workers, self.cpus, min(self.gpus.count, 1))

    def train(self, run: runs.Run, until_epoch: int | None = None) -> None:
        from ray.train import FailureConfig, RunConfig, ScalingConfig, TrainingFailedError
        from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

        from surglake_jobs.train_worker import backend_for, work

        if not is_verbose():
            logging.getLogger("ray.train").setLevel(logging.CRITICAL)
        with tempfile.TemporaryDirectory() as ray_results:
            trainer = DataParallelTrainer(
                partial(work, run, self.cpus, until_epoch, f"file://{ray_results}/meeting"),
                backend_config=backend_for(self.workers > 1 and self.across_nodes),
                scaling_config=ScalingConfig(
                    num_workers=self.workers,
                    use_gpu=self.gpus.count > 0,
                    resources_per_worker={"CPU": self.cpus},
                    **self.gpus.placement,
                ),
                # Checkpoints go to the lake, and Ray keeps only their address.
                # A new name stops it from resuming.
                run_config=RunConfig(
                    name=uuid.uuid4().hex,
                    storage_path=ray_results,
                    failure_config=FailureConfig(max_failures=3 if self.across_nodes else 0),
                ),
            )
            # Ray's handler turns Ctrl-C into a failure, and stays in place after the run.
            trainer._register_sigint_handler = lambda controller: None
            try:
                trainer.fit()
            except TrainingFailedError as error:
                causes = list(getattr(error, "worker_failures", {}).values()) or [error]
                raise SurglakeError(
                    f"Training {run.plan.manifest.name} stopped: {causes[0]}\n"
                    "The same command continues from the last epoch"
                ) from error


def _show_progress(run: runs.Run, done: Event) -> None:
    with progress_bar(f"Training {run.plan.manifest.name}", run.plan.settings.epochs) as show:
        while True:
            last = done.wait(1)
            # The store may come back, and the workers will say if it does not.
            with suppress(OSError, SurglakeError):
                epochs_done, history = run.progress()
                scores = history[-1] if history else {}
                show(epochs_done, " ".join(f"{name} {value:.3f}" for name, value in list(scores.items())[:2]))
            if last:
                return

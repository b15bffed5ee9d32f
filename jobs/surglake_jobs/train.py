"""Training on Ray Train."""

import logging
import tempfile
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from threading import Event

from surglake.bundle import Bundle
from surglake.lake import Lake
from surglake.training import runs
from surglake.training.plan import Request, make_plan
from surglake_jobs.cluster import check_reachable, connect, has_gpu, is_external, is_verbose
from surglake_jobs.progress import progress_bar
from surglake_schemas.errors import SurglakeError, UsageError


def train(lake: Lake, request: Request, workers: int = 1) -> Bundle:
    """Train and register a model, unless its newest version is up to date. A broken run continues."""
    check_reachable(lake)
    plan = make_plan(lake, replace(request, has_gpu=has_gpu()))
    return runs.train(lake, plan, partial(_on_ray, workers=workers))


def _on_ray(run: runs.Run, workers: int) -> None:
    resources = connect()
    if workers > (resources.gpus or resources.cpus):
        # Ray would wait for them for ever.
        available = f"{resources.gpus} GPUs" if resources.gpus else f"{resources.cpus} CPUs"
        raise UsageError(f"--workers {workers} is more than this cluster's {available}")
    from ray.train import FailureConfig, RunConfig, ScalingConfig, TrainingFailedError
    from ray.train.torch import TorchTrainer

    if not is_verbose():
        logging.getLogger("ray.train").setLevel(logging.CRITICAL)
    cpus = resources.cpus_for_each(workers)
    with tempfile.TemporaryDirectory() as ray_results, ThreadPoolExecutor(1) as thread:
        trainer = TorchTrainer(
            partial(_work, run, cpus),
            scaling_config=ScalingConfig(
                num_workers=workers, use_gpu=bool(resources.gpus), resources_per_worker={"CPU": cpus}
            ),
            # Checkpoints go to the lake, so Ray keeps nothing, and a new name stops it from resuming on its own.
            run_config=RunConfig(
                name=uuid.uuid4().hex,
                storage_path=ray_results,
                failure_config=FailureConfig(max_failures=3 if is_external() else 0),
            ),
        )
        done = Event()
        thread.submit(_show_progress, run, done)
        try:
            trainer.fit()
        except TrainingFailedError as error:
            causes = list(getattr(error, "worker_failures", {}).values()) or [error]
            raise SurglakeError(
                f"Training {run.plan.manifest.name} stopped: {causes[0]}\nThe same command continues from the last epoch"
            ) from error
        finally:
            done.set()


def _work(run: runs.Run, cpus: int) -> None:
    import ray.train.torch
    import torch

    torch.set_num_threads(cpus)
    context = ray.train.get_context()
    run.work(context.get_world_rank(), context.get_world_size(), str(ray.train.torch.get_device()))


def _show_progress(run: runs.Run, done: Event) -> None:
    with progress_bar(f"Training {run.plan.manifest.name}", run.plan.settings.epochs) as show:
        while True:
            last = done.wait(1)
            epochs_done, history = run.progress()
            scores = history[-1] if history else {}
            show(epochs_done, " ".join(f"{name} {value:.3f}" for name, value in list(scores.items())[:2]))
            if last:
                return

"""Sweeps on Ray Tune."""

import io
import logging
import os
import sys
import tempfile
from collections.abc import Callable, Mapping
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from surglake.bundle import Bundle
from surglake.heap import keep_freed_memory
from surglake.lake import Lake
from surglake.training.plan import Request
from surglake.training.recipes import with_recipe
from surglake.tuning.sweep import Sweep, Trainer, Trial
from surglake_jobs.capacity import room_for
from surglake_jobs.cluster import check_reachable, is_verbose
from surglake_jobs.gpus import has_gpu, use_reserved_device
from surglake_jobs.progress import progress_bar
from surglake_jobs.train import Allocation, on_ray
from surglake_schemas.errors import SurglakeError

_ENVIRONMENT = {
    # The lake holds the results and the curves.
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "86400",
    # Ctrl-C then ends the command, which would otherwise go on to crown the best so far.
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
}


@dataclass(frozen=True)
class Tuned:
    sweep: Sweep
    winner: Trial
    model: Bundle


def tune(
    lake: Lake,
    request: Request,
    space: Mapping[str, Any],
    trials: int,
    workers: int = 1,
    parallel: int | None = None,
    first_rung: int | None = None,
) -> Tuned:
    """Bring the sweep up to `trials`, and register the best. The same call continues a broken one."""
    check_reachable(lake)
    sweep = Sweep(lake, with_recipe(lake, request, has_gpu), space, first_rung)
    if left := sweep.left(trials):
        allocation = Allocation.of(workers, teams=min(parallel or left, left))
        with room_for(label := f"Tuning {request.name}", allocation.need), progress_bar(label, left) as show:
            _run_trials(sweep, left, allocation, show)
    return Tuned(sweep, *sweep.register_winner(partial(on_ray, workers=workers)))


def _run_trials(sweep: Sweep, count: int, allocation: Allocation, show: Callable[..., None]) -> None:
    for name, value in _ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    import ray.tune

    from surglake_jobs.searcher import LakeSearcher, scheduler_for

    if not is_verbose():
        logging.getLogger("ray.tune").setLevel(logging.CRITICAL)
    searcher = LakeSearcher(sweep, show)
    # A trial that only waits for Ray Train's workers must not hold a CPU that they need.
    needs = (
        {"memory": 2**20}
        if _needs_ray_train(allocation)
        else {"cpu": allocation.cpus, "gpu": min(allocation.gpus.count, 1)}
    )
    chatter = redirect_stdout(sys.stderr if is_verbose() else io.StringIO())  # It prints at any verbosity.
    with tempfile.TemporaryDirectory() as ray_results, chatter:
        ray.tune.Tuner(
            ray.tune.with_resources(partial(_train_trial, sweep.trainer, allocation), needs),
            tune_config=ray.tune.TuneConfig(
                search_alg=searcher,
                scheduler=scheduler_for(sweep),
                num_samples=count,
                max_concurrent_trials=allocation.teams,
                reuse_actors=True,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=ray.tune.RunConfig(
                name=sweep.name,
                storage_path=ray_results,
                verbose=int(is_verbose()),
                failure_config=ray.tune.FailureConfig(max_failures=3),
            ),
        ).fit()
    if searcher.running:
        raise SurglakeError(f"The sweep {sweep.name} broke off. The same command continues it")


def _needs_ray_train(allocation: Allocation) -> bool:
    """A trial is one process, and Tune cannot keep it off a node."""
    return allocation.workers > 1 or bool(allocation.gpus.placement)


def _train_trial(trainer: Trainer, allocation: Allocation, config: dict[str, Any]) -> None:
    import ray.tune
    import torch

    keep_freed_memory()
    use_reserved_device()
    torch.set_num_threads(allocation.cpus)
    trial = config["trial"]
    try:
        for state in trainer.train(trial, allocation.train if _needs_ray_train(allocation) else None):
            # Without an epoch, the last report is not judged.
            epoch = {"epoch": len(state.val_curve)} if state.status == "running" else {}
            ray.tune.report({"trial": state, "score": state.val_score, **epoch})
    except (SurglakeError, OSError) as error:
        ray.tune.report({"trial": replace(trial, status="failed", error=str(error)), "score": 0.0})

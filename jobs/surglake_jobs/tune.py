"""Sweeps on Ray Tune."""

import itertools
import logging
import os
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from types import SimpleNamespace
from typing import Any

from surglake.bundle import Bundle
from surglake.lake import Lake
from surglake.training.plan import Request
from surglake.tuning.sweep import REDUCTION, Sweep, Trainer, Trial
from surglake_jobs.cluster import check_reachable, has_gpu, is_verbose
from surglake_jobs.progress import progress_bar
from surglake_jobs.train import Crew, on_ray
from surglake_schemas.errors import SurglakeError

_NO_LAST_RUNG = 10**9
_ENVIRONMENT = {
    # The lake holds the results and the curves.
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": str(_NO_LAST_RUNG),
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
    sweep = Sweep(lake, replace(request, has_gpu=has_gpu()), space, first_rung)
    if left := sweep.left(trials):
        crew = Crew.of(workers, teams=min(parallel or left, left))
        with progress_bar(f"Tuning {request.name}", left) as show:
            _run_trials(sweep, left, crew, show)
    return Tuned(sweep, *sweep.register_winner(partial(on_ray, workers=workers)))


def _run_trials(sweep: Sweep, count: int, crew: Crew, show: Callable[..., None]) -> None:
    for name, value in _ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    import ray.tune
    from ray.tune.schedulers import ASHAScheduler

    if not is_verbose():
        logging.getLogger("ray.tune").setLevel(logging.CRITICAL)
    started: dict[str, Trial] = {}
    ended = itertools.count(1)

    class LakeSearcher(ray.tune.search.Searcher):
        def suggest(self, trial_id: str) -> Any:
            if (trial := sweep.next_trial()) is None:
                return self.FINISHED
            started[trial_id] = trial
            return {"trial": trial}

        def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
            died = replace(started.pop(trial_id), status="failed", error="Its worker died, again and again")
            trial = died if error else result["trial"]
            sweep.end(replace(trial, status="stopped") if trial.status == "running" else trial)
            show(next(ended), f"best {max(t.val_score or 0 for t in sweep.trials.values()):.3f}")

    asha = ASHAScheduler("epoch", "score", "max", _NO_LAST_RUNG, sweep.trainer.first_rung, REDUCTION)
    for trial in sweep.trials.values():  # New trials compete with those of earlier calls.
        stand_in = SimpleNamespace(trial_id=trial.trial)
        asha.on_trial_add(None, stand_in)
        for rung in sweep.trainer.rungs(len(trial.val_curve) + 1):
            asha.on_trial_result(None, stand_in, {"epoch": rung, "score": max(trial.val_curve[:rung])})

    # With several workers, a trial only waits for them, and must not hold a CPU that they need.
    needs = {"cpu": crew.cpus, "gpu": int(crew.use_gpu)} if crew.workers == 1 else {"memory": 2**20}
    with tempfile.TemporaryDirectory() as ray_results:
        ray.tune.Tuner(
            ray.tune.with_resources(partial(_train_trial, sweep.trainer, crew), needs),
            tune_config=ray.tune.TuneConfig(
                search_alg=LakeSearcher(metric="score", mode="max"),
                scheduler=asha,
                num_samples=count,
                max_concurrent_trials=crew.teams,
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
    if started:
        raise SurglakeError(f"The sweep {sweep.name} broke off. The same command continues it")


def _train_trial(trainer: Trainer, crew: Crew, config: dict[str, Any]) -> None:
    import ray.tune
    import torch

    torch.set_num_threads(crew.cpus)
    trial = config["trial"]
    try:
        for state in trainer.train(trial, crew.train if crew.workers > 1 else None):
            # Without an epoch, the last report is not judged.
            epoch = {"epoch": len(state.val_curve)} if state.status == "running" else {}
            ray.tune.report({"trial": state, "score": state.val_score, **epoch})
    except (SurglakeError, OSError) as error:
        ray.tune.report({"trial": replace(trial, status="failed", error=str(error)), "score": 0.0})

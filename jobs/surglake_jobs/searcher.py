"""Ray Tune's view of a sweep in the lake. Import it only once Ray is connected."""

from collections.abc import Callable
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

from ray.tune.schedulers import ASHAScheduler
from ray.tune.search import Searcher

from surglake.tuning.sweep import REDUCTION, Sweep, Trial

_NO_LAST_RUNG = 10**9


class LakeSearcher(Searcher):
    def __init__(self, sweep: Sweep, show: Callable[[int, str], None]) -> None:
        super().__init__(metric="score", mode="max")
        self._sweep, self._show, self._ended = sweep, show, 0
        self.running: dict[str, Trial] = {}

    def __getstate__(self) -> dict[str, Any]:
        """Tune saves its searcher, but a sweep resumes from the lake."""
        return {}

    def suggest(self, trial_id: str) -> Any:
        if (trial := self._sweep.next_trial()) is None:
            return self.FINISHED
        self.running[trial_id] = trial
        return {"trial": trial}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        died = replace(
            self.running.pop(trial_id),
            status="failed",
            error="Its worker failed: see why with the option `verbose`",
        )
        trial = died if error else result["trial"]
        self._sweep.end(replace(trial, status="stopped") if trial.status == "running" else trial)
        self._ended += 1
        self._show(self._ended, f"best {max(t.val_score or 0 for t in self._sweep.trials.values()):.3f}")


def scheduler_for(sweep: Sweep) -> Any:
    """ASHA, told of the earlier trials so that new ones compete with them."""
    asha = ASHAScheduler("epoch", "score", "max", _NO_LAST_RUNG, sweep.trainer.first_rung, REDUCTION)
    for trial in sweep.trials.values():
        stand_in = SimpleNamespace(trial_id=trial.trial)
        asha.on_trial_add(None, stand_in)
        for rung in sweep.trainer.rungs(len(trial.val_curve) + 1):
            asha.on_trial_result(None, stand_in, {"epoch": rung, "score": max(trial.val_curve[:rung])})
    return asha

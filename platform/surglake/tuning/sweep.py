"""A sweep's bookkeeping. Its whole state is the `trials` table and the checkpoints, so it can resume."""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cache
from typing import Any, Literal

from surglake.bundle import Bundle
from surglake.lake import Lake
from surglake.lake.layout import CURVES
from surglake.training.plan import Request, make_plan
from surglake.training.runs import Run, val_score
from surglake.tuning.space import Sampler, Space
from surglake_schemas.errors import SurglakeError, UsageError
from surglake_schemas.records import fingerprint, video_key
from surglake_schemas.tables import TRIALS

REDUCTION = 3
"""ASHA lets one trial in this many go on, for this many times the epochs."""
Status = Literal["running", "finished", "stopped", "failed"]


@dataclass(frozen=True)
class Trial:
    trial: str
    settings: dict[str, Any]
    """What it changes. The first trial changes nothing, so a sweep cannot end below where it began."""
    status: Status = "running"
    val_curve: list[float] = field(default_factory=list)
    error: str | None = None
    model: str | None = None

    @property
    def val_score(self) -> float | None:
        return max(self.val_curve, default=None)


@dataclass(frozen=True)
class Trainer:
    """What a worker needs to train any of a sweep's trials."""

    lake: Lake
    sweep: str
    request: Request
    first_rung: int

    def run(self, trial: Trial) -> Run:
        request = replace(self.request, overrides={**self.request.overrides, **trial.settings})
        return Run.of(self.lake, make_plan(self.lake, request), f"{self.sweep}/{trial.trial}")

    def rungs(self, epochs: int) -> Iterator[int]:
        """The epochs after which a trial may be stopped."""
        rung = self.first_rung
        while rung < epochs:
            yield rung
            rung *= REDUCTION

    def train(self, trial: Trial, execute: Callable[..., None] | None = None) -> Iterator[Trial]:
        """Yield the trial at each rung, and then finished. It trains here, or where `execute` does."""
        run = self.run(trial)
        if execute is None:
            run, execute = replace(run, plan=replace(run.plan, make_task=cache(run.plan.make_task))), Run.work
        for rung in (*self.rungs(run.plan.settings.epochs), None):
            if not run.is_trained and (rung is None or len(run.progress()[1]) < rung):
                execute(run, until_epoch=rung)
            scores = [val_score(epoch) for epoch in run.progress()[1][:rung]]
            curve = [score for score in scores if score is not None]
            if not curve:
                raise SurglakeError("It has no validation score: no validation frame is labelled")
            if rung is None or len(curve) == rung:  # With `patience`, it may end short of a rung.
                yield replace(trial, status="running" if rung else "finished", val_curve=curve, error=None)


class Sweep:
    def __init__(
        self, lake: Lake, request: Request, space: Mapping[str, Any], first_rung: int | None = None
    ) -> None:
        self._lake, self._space = lake, Space.of(space, request)
        request = replace(request, overrides={**self._space.fixed, **request.overrides})
        plan = make_plan(lake, request)
        if not plan.settings.epochs or plan.manifest.spots_tools:
            raise UsageError("This preset leaves the trunk as it is. To tune it, give the setting `epochs=N`")
        held_out = {video_key(v.dataset, v.video_id) for v in lake.videos(request.dataset, "val")}
        is_cross_validated = plan.manifest.network.get("members", 1) > 1
        if not (is_cross_validated or held_out & plan.manifest.trained_on.keys()):
            raise UsageError(
                f"{request.dataset!r} has no labelled video in its val split, and the test split chooses "
                "nothing: mark some as val in splits.csv, and ingest again"
            )
        first_rung = first_rung or max(1, round(plan.settings.epochs / REDUCTION**2))
        self.name = f"{request.name}-{fingerprint(plan.manifest.fingerprint, space, first_rung)[:8]}"
        self.curves = lake.root / CURVES / self.name
        # A parent that is trained again in mid-sweep must not change what later trials read.
        pinned = replace(request, parents={**request.parents, **plan.manifest.parents})
        self.trainer = Trainer(lake, self.name, pinned, first_rung)

        self.trials: dict[str, Trial] = {}
        self._sampler = Sampler(self._space, plan.settings.seed)
        for row in lake.rows.read(TRIALS, sweep=self.name).sort_by("trial").to_pylist():
            values = {name: row[name] for name in Trial.__dataclass_fields__}
            trial = Trial(**{**values, "settings": json.loads(row["settings"])})
            self._sampler.reserve(trial.settings)
            self._learn(trial)
        self._unfinished = [t for t in self.trials.values() if t.status in ("running", "failed")]

    def left(self, total: int) -> int:
        return len(self._unfinished) + max(total - len(self.trials), 0)

    def next_trial(self) -> Trial | None:
        """One that broke off or failed, or else a new one. None if the space is used up."""
        if self._unfinished:
            return self._unfinished.pop(0)
        settings = self._sampler.ask() if self.trials else {}
        if settings is None:
            return None
        trial = Trial(f"{len(self.trials):04d}", settings)
        self._save(trial)
        return trial

    def end(self, trial: Trial) -> None:
        """Record how it went. Only the leader's weights are kept."""
        before = self._leader()
        self._save(trial)
        for loser in (before, trial):
            if loser is not None and loser != self._leader() and loser.status != "failed":
                Run.folder_of(self._lake, f"{self.name}/{loser.trial}").delete_folder()

    def register_winner(self, execute: Callable[[Run], None] = Run.work) -> tuple[Trial, Bundle]:
        """The best on validation of the trials that ran to their end."""
        if (winner := self._leader()) is None:
            errors = [trial.error for trial in self.trials.values() if trial.error]
            raise SurglakeError(f"No trial of {self.name} finished{f': {errors[0]}' if errors else ''}")
        registered = self._lake.models.names().get(winner.model or "")
        if registered is None or registered.damage():
            winner = replace(winner, model=self.trainer.run(winner).finish(self._lake, execute).id)
            self._save(winner)
        return winner, self._lake.models.get(str(winner.model))

    def _leader(self) -> Trial | None:
        finished = (trial for trial in self.trials.values() if trial.status == "finished")
        return max(finished, key=lambda trial: trial.val_score or 0, default=None)

    def _learn(self, trial: Trial) -> None:
        earlier, self.trials[trial.trial] = self.trials.get(trial.trial), trial
        if trial.settings and trial.val_score is not None and (earlier is None or not earlier.val_curve):
            self._sampler.tell(trial.settings, trial.val_score)

    def _save(self, trial: Trial) -> None:
        self._learn(trial)
        request = self.trainer.request
        row = {
            **asdict(trial),
            "sweep": self.name,
            "dataset": request.dataset,
            "kind": request.kind,
            "settings": json.dumps(trial.settings),
            "epochs": len(trial.val_curve),
            "val_score": trial.val_score,
        }
        self._lake.rows.replace(TRIALS, [row])

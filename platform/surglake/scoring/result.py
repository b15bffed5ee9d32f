"""An evaluation, as the command line, the exports, the report and the review page all take it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from surglake.evaluation import PROTOCOLS, Scores
from surglake.evaluation.segmentation import MaskScores
from surglake.evaluation.uncertainty import compare, intervals, mean_row, seed_spread
from surglake.reporting.metric_names import METRICS
from surglake.reporting.palette import legend
from surglake.scoring.answers import Answers
from surglake_schemas.records import Interval

Row = dict[str, float | None]
_FEW_VIDEOS = 10


@dataclass(frozen=True)
class Run:
    """One model version, or one folder of predictions."""

    name: str
    scores: Scores | MaskScores
    answers: Mapping[str, Answers] = field(default_factory=dict)
    offline: bool = False
    curves: Sequence[Mapping[str, Any]] = ()


@dataclass(frozen=True)
class Result:
    recipes: Sequence[Sequence[Run]]
    """Each holds the seeds of one recipe. The first is the baseline for the others."""
    dataset: str
    split: str | None
    names: Sequence[str]
    """Phases, or a segmenter's classes."""
    truths: Mapping[str, Sequence[Interval]] = field(default_factory=dict)
    warnings: Sequence[str] = ()
    unscored: Sequence[str] = ()
    """Labelled videos that should have been scored, but have no predictions."""

    @property
    def runs(self) -> list[Run]:
        return [run for seeds in self.recipes for run in seeds]

    @property
    def protocol(self) -> str:
        return self.runs[0].scores.protocol

    @property
    def videos(self) -> tuple[str, ...]:
        return self.runs[0].scores.videos

    @property
    def summary(self) -> Row:
        """Of the first recipe."""
        return mean_row(run.scores.summary for run in self.recipes[0])

    @cached_property
    def described(self) -> dict[str, Any]:
        """As JSON. `summary` and `per_video` are the first model's; `models` holds them for each."""
        models = [self._describe(seeds) for seeds in self.recipes]
        scores = [[run.scores for run in seeds] for seeds in self.recipes]
        comparisons = [
            {
                "challenger": model["name"],
                "baseline": models[0]["name"],
                "differences": {name: gap._asdict() for name, gap in compare(seeds, scores[0]).items()},
            }
            for model, seeds in zip(models[1:], scores[1:], strict=True)
        ]
        caveat = PROTOCOLS[self.protocol].caveat if self.protocol in PROTOCOLS else None
        return {
            "protocol": self.protocol,
            "dataset": self.dataset,
            "split": self.split,
            "offline": any(model["offline"] for model in models),
            "notes": self._notes(),
            "warnings": [*([caveat] if caveat else []), *self.warnings],
            "summary": models[0]["summary"],
            "per_video": models[0]["per_video"],
            "models": models,
            "comparisons": comparisons,
            "videos": list(self.videos),
            "unscored": list(self.unscored),
            "phases": legend(self.names),
            "metrics": [
                m._asdict() for m in METRICS if any(d["summary"].get(m.name) is not None for d in models)
            ],
        }

    def _notes(self) -> list[str]:
        count, rough = len(self.videos), "; with so few videos they are too narrow"
        notes = {
            "In per cent, unless a unit is given.": True,
            f"Ranges are 95% bootstrap intervals over videos{rough * (count < _FEW_VIDEOS)}.": count > 1,
            "One video gives no interval.": count == 1,
            "± is the standard deviation over seeds.": len(self.runs) > len(self.recipes),
            "An offline model looks at later frames.": any(run.offline for run in self.runs),
        }
        return [note for note, applies in notes.items() if applies]

    def _describe(self, seeds: Sequence[Run]) -> dict[str, Any]:
        scores = [run.scores for run in seeds]
        return {
            "name": recipe_name(seeds),
            "offline": any(run.offline for run in seeds),
            "summary": mean_row(s.summary for s in scores),
            "intervals": intervals(scores),
            "seeds": [{"name": run.name, "summary": run.scores.summary} for run in seeds],
            "seed_sd": seed_spread(scores),
            "per_video": {video: mean_row(s.per_video[video] for s in scores) for video in self.videos},
            "per_phase": {name: mean_row(s.per_phase[name] for s in scores) for name in self.names},
            "confusion": np.sum([s.confusion for s in scores], 0).tolist(),
            "curves": list(seeds[0].curves),
        }


def recipe_name(seeds: Sequence[Run]) -> str:
    return seeds[0].name if len(seeds) == 1 else f"{seeds[0].name} ({len(seeds)} seeds)"


def listed(names: Sequence[str], most: int = 5) -> str:
    """For a message."""
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")

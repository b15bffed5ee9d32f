"""An evaluation: the scores of one or more models on the same videos."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from surglake.evaluation import PROTOCOLS, Scores
from surglake.evaluation.segmentation import MaskScores
from surglake.evaluation.tools import MEAN_AP, ToolScores
from surglake.evaluation.uncertainty import compare, intervals, mean_row, seed_spread
from surglake.scoring.answers import Answers
from surglake_schemas.records import Interval

Row = dict[str, float | None]


@dataclass(frozen=True)
class ScoredModel:
    """One model version, or one folder of predictions."""

    name: str
    scores: Scores | MaskScores
    answers: Mapping[str, Answers] = field(default_factory=dict)
    offline: bool = False
    curves: Sequence[Mapping[str, Any]] = ()
    leaks: Mapping[str, str] = field(default_factory=dict)
    """For each video that is not new to the model: how, as `find_leaks` words it."""
    unknown_phases: Sequence[str] = ()
    """Those in the truth that the model cannot answer."""
    tools: ToolScores | None = None
    tool_warnings: Sequence[str] = ()
    remaining: Mapping[str, Row] = field(default_factory=dict)
    """The scores of remaining time, for each video that is a whole operation."""

    @property
    def summary(self) -> Row:
        of_tools: Row = {MEAN_AP: self.tools.mean} if self.tools else {}
        return self.scores.summary | of_tools | mean_row(self.remaining.values())

    def of_video(self, video: str) -> Row:
        of_tools: Row = {MEAN_AP: self.tools.per_video.get(video)} if self.tools else {}
        return self.scores.per_video[video] | of_tools | dict(self.remaining.get(video, {}))

    def warnings(self, describe: Callable[[Sequence[str]], str]) -> list[str]:
        """`describe` words a list of videos."""
        by_kind = defaultdict(list)
        for video, how in self.leaks.items():
            by_kind[how].append(video)
        found = [self._leak(how, describe(videos)) for how, videos in by_kind.items()]
        if self.unknown_phases:
            found.append(
                f"{self.name} has no phase {listed([*map(repr, self.unknown_phases)])}, so it is wrong "
                "wherever the labels have one. Train it again or, if that is a new name for one of its "
                "phases, use `surglake datasets rename-phase`."
            )
        if isinstance(self.scores, Scores) and (unanswered := int(self.scores.tallies.unanswered.sum())):
            found.append(
                f"{self.name} gave no phase for {unanswered:,} labelled samples, since it had seen no "
                "surgery yet. They count as errors."
            )
        return [*found, *self.tool_warnings]

    def warning_for(self, video: str) -> str | None:
        return self._leak(self.leaks[video], "this video") if video in self.leaks else None

    def _leak(self, how: str, videos: str) -> str:
        return f"{self.name} was {how} {videos}, so its scores are too high."


@dataclass(frozen=True)
class Result:
    recipes: Sequence[Sequence[ScoredModel]]
    """Each holds the seeds of one recipe. The first is the baseline for the others."""
    dataset: str
    split: str | None
    names: Sequence[str]
    """Phases, or a segmenter's classes."""
    truths: Mapping[str, Sequence[Interval]] = field(default_factory=dict)
    warnings: Sequence[str] = ()
    unscored: Sequence[str] = ()
    """Videos that should have been scored, but failed to load or have no predictions."""

    @property
    def runs(self) -> list[ScoredModel]:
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
        return mean_row(run.summary for run in self.recipes[0])

    @cached_property
    def figures(self) -> dict[str, Any]:
        """As JSON. `summary` and `per_video` are the first model's; `models` holds them for each."""
        models = [self._recipe_figures(seeds) for seeds in self.recipes]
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
        doubts = [warning for run in self.runs for warning in run.warnings(listed)]
        return {
            "protocol": self.protocol,
            "dataset": self.dataset,
            "split": self.split,
            "offline": any(model["offline"] for model in models),
            "warnings": [*([caveat] if caveat else []), *self.warnings, *doubts],
            "summary": models[0]["summary"],
            "per_video": models[0]["per_video"],
            "models": models,
            "comparisons": comparisons,
            "videos": list(self.videos),
            "unscored": list(self.unscored),
        }

    def _recipe_figures(self, seeds: Sequence[ScoredModel]) -> dict[str, Any]:
        scores, tools = [run.scores for run in seeds], [run.tools for run in seeds if run.tools]
        # Beside a model with more outputs, one that lacks them has the same scores, without a value.
        blank: Row = dict.fromkeys(name for run in self.runs for name in run.summary)
        per_tool = mean_row(each.per_tool for each in tools)
        present = {tool: count for each in tools for tool, count in each.present_samples.items()}
        return {
            "name": recipe_name(seeds),
            "offline": any(run.offline for run in seeds),
            "summary": mean_row([*(run.summary for run in seeds), blank]),
            "intervals": intervals(scores),
            "seeds": [{"name": run.name, "summary": run.summary} for run in seeds],
            "seed_sd": seed_spread(scores),
            "per_video": {
                video: mean_row([*(run.of_video(video) for run in seeds), blank]) for video in self.videos
            },
            "leaks": {
                video: text for run in seeds for video in run.leaks if (text := run.warning_for(video))
            },
            "per_phase": {name: mean_row(s.per_phase[name] for s in scores) for name in self.names},
            "per_tool": {
                tool: {"average_precision": value, "samples": present[tool]}
                for tool, value in per_tool.items()
            },
            "confusion": np.sum([s.confusion for s in scores], 0).tolist(),
            "curves": list(seeds[0].curves),
        }


def recipe_name(seeds: Sequence[ScoredModel]) -> str:
    return seeds[0].name if len(seeds) == 1 else f"{seeds[0].name} ({len(seeds)} seeds)"


def listed(names: Sequence[str], most: int = 5) -> str:
    """For a message."""
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")

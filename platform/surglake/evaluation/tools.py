"""How well scores rank the samples that show a tool above those that do not."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from surglake.timeline import UNLABELLED

MEAN_AP = "tool_map"


@dataclass(frozen=True)
class ToolScores:
    """Average precision. A tool that never appears has None, and counts in no mean."""

    per_tool: dict[str, float | None]
    """Over the labelled samples of all videos together, as the Cholec80 papers give it."""
    present_samples: dict[str, int]
    per_video: dict[str, float | None]
    """The mean over the tools that appear in that video."""

    @property
    def mean(self) -> float | None:
        return _mean(list(self.per_tool.values()))


def score_tools(
    presence: Mapping[str, np.ndarray], scores: Mapping[str, np.ndarray], tools: Sequence[str]
) -> ToolScores:
    """By video, (T, tools) arrays. `presence` is 1, 0 or UNLABELLED. A score of NaN counts as the lowest."""

    def of_each_tool(present: np.ndarray, scored: np.ndarray) -> list[float | None]:
        return [average_precision(*pair) for pair in zip(present.T, scored.T, strict=True)]

    pooled = [np.concatenate([arrays[video] for video in presence]) for arrays in (presence, scores)]
    return ToolScores(
        dict(zip(tools, of_each_tool(*pooled), strict=True)),
        dict(zip(tools, (pooled[0] == 1).sum(axis=0).tolist(), strict=True)),
        {video: _mean(of_each_tool(presence[video], scores[video])) for video in presence},
    )


def average_precision(presence: np.ndarray, scores: np.ndarray) -> float | None:
    """The mean, over the samples that show the tool, of the precision among all that score as high."""
    scores = np.nan_to_num(scores, nan=-np.inf)
    labelled, present = np.sort(scores[presence != UNLABELLED]), np.sort(scores[presence == 1])
    if not len(present):
        return None
    hits, found = (len(ranked) - np.searchsorted(ranked, present) for ranked in (present, labelled))
    return float(np.mean(hits / found))


def _mean(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return float(np.mean(known)) if known else None

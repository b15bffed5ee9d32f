"""Labels and predictions on a grid of times. They meet by timestamp, never by position."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from surglake_schemas.records import Interval, Labels

UNLABELLED = -1
_TOLERANCE_S = 1e-6
"""A boundary such as 75 / 25 fps and the sample at 3 s must compare equal despite rounding."""


def _covered(interval: Interval, times_s: np.ndarray) -> slice:
    return slice(*np.searchsorted(times_s, (interval.start_s - _TOLERANCE_S, interval.end_s - _TOLERANCE_S)))


def phase_ids(
    labels: Labels, times_s: np.ndarray, phases: Sequence[str], unconfirmed: bool = False
) -> np.ndarray:
    """(T,) positions in `phases` at ascending `times_s`. With `unconfirmed`, a model's labels count too."""
    ids = np.full(len(times_s), UNLABELLED)
    position = {name: index for index, name in enumerate(phases)}
    for interval in (labels if unconfirmed else labels.confirmed).phases:
        ids[_covered(interval, times_s)] = position[interval.name]
    return ids


def phase_seconds(
    segments: Iterable[Sequence[Any]], within: Sequence[Interval] = (Interval(0, math.inf),)
) -> dict[str, float]:
    """The time in each phase of (start_s, end_s, phase) segments, counted only `within` sorted intervals."""
    seconds: dict[str, float] = {}
    ends_s = [interval.end_s for interval in within]
    for start_s, end_s, phase, *_ in segments:
        for interval in within[bisect_right(ends_s, start_s) : bisect_left(ends_s, end_s) + 1]:
            if (shared_s := min(end_s, interval.end_s) - max(start_s, interval.start_s)) > _TOLERANCE_S:
                seconds[phase] = seconds.get(phase, 0) + shared_s
    return seconds


def tool_presence(labels: Labels, times_s: np.ndarray, tools: Sequence[str]) -> np.ndarray:
    """(T, tools) float32: 1 present, 0 absent, UNLABELLED outside the annotated spans."""
    presence = np.full((len(times_s), len(tools)), UNLABELLED, np.float32)
    position = {name: index for index, name in enumerate(tools)}
    for span in labels.tool_spans:
        presence[_covered(span, times_s)] = 0
    for interval in labels.tools:
        if interval.name in position:
            presence[_covered(interval, times_s), position[interval.name]] = 1
    return presence


@dataclass(frozen=True)
class Timeline:
    """A model's answer for one video."""

    model: str
    phases: list[str]
    fps: float
    times_s: np.ndarray
    """(T,)"""
    probabilities: np.ndarray
    """(T, phases), calibrated if the model is."""
    phase_ids: np.ndarray
    """(T,) the decided phase. A decoder that holds a phase steady may differ from the most probable one."""
    offline: bool = False
    """True if the model looked at later frames."""
    warnings: tuple[str, ...] = ()
    """About the video, such as that it was cut off."""

    def __len__(self) -> int:
        return len(self.times_s)

    @property
    def names(self) -> list[str]:
        return [self.phases[index] for index in self.phase_ids]

    @property
    def confidence(self) -> np.ndarray:
        return self.probabilities[np.arange(len(self)), self.phase_ids]

    def segments(self) -> list[Interval]:
        """Runs of one phase. The last sample lasts one step."""
        starts = np.flatnonzero(np.diff(self.phase_ids, prepend=UNLABELLED))
        bounds_s = np.append(self.times_s[starts], self.times_s[-1:] + 1 / self.fps).tolist()
        return [
            Interval(bounds_s[n], bounds_s[n + 1], self.phases[self.phase_ids[start]], "model")
            for n, start in enumerate(starts)
        ]

"""Labels and predictions on a grid of times. They meet by timestamp, never by position."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from surglake.run_lengths import Runs
from surglake_schemas.outputs import OUTPUTS
from surglake_schemas.records import Interval, Labels

UNLABELLED = -1
_TOLERANCE_S = 1e-6
"""A boundary such as 75 / 25 fps and the sample at 3 s must compare equal despite rounding."""
_TAG_TOLERANCE_S = 1e-3


def _covered(interval: Interval, times_s: np.ndarray) -> slice:
    return slice(*np.searchsorted(times_s, (interval.start_s - _TOLERANCE_S, interval.end_s - _TOLERANCE_S)))


def covered_by(intervals: Iterable[Interval], times_s: np.ndarray) -> np.ndarray:
    """(T,) whether each of the ascending `times_s` lies in one of the intervals."""
    inside = np.zeros(len(times_s), bool)
    for interval in intervals:
        inside[_covered(interval, times_s)] = True
    return inside


def phase_ids(
    labels: Labels, times_s: np.ndarray, phases: Sequence[str], unconfirmed: bool = False
) -> np.ndarray:
    """(T,) positions in `phases` at ascending `times_s`. With `unconfirmed`, a model's labels count too."""
    ids = np.full(len(times_s), UNLABELLED)
    position = {name: index for index, name in enumerate(phases)}
    for interval in (labels if unconfirmed else labels.confirmed).phases:
        ids[_covered(interval, times_s)] = position[interval.name]
    return ids


def timestamp_ids(labels: Labels, times_s: np.ndarray, phases: Sequence[str]) -> np.ndarray:
    """(T,) like `phase_ids`, with each timestamp's phase at the sample nearest to it."""
    ids, middles_s = np.full(len(times_s), UNLABELLED), (times_s[1:] + times_s[:-1]) / 2
    for time_s, _, phase, _ in labels.timestamps:
        ids[np.searchsorted(middles_s, time_s)] = phases.index(phase)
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
    """(T, tools) float32: 1 present, 0 absent, UNLABELLED outside the annotated spans and tags."""
    presence = np.full((len(times_s), len(tools)), UNLABELLED, np.float32)
    position = {name: index for index, name in enumerate(tools)}
    for span in labels.tool_spans:
        if not span.name or span.name in position:
            presence[_covered(span, times_s), position.get(span.name, slice(None))] = 0
    for interval in labels.tools:
        if interval.name in position:
            presence[_covered(interval, times_s), position[interval.name]] = 1
    for time_s, tool, present in labels.tags:
        if tool in position:
            moment = Interval(time_s - _TAG_TOLERANCE_S, time_s + _TAG_TOLERANCE_S)
            presence[_covered(moment, times_s), position[tool]] = present
    return presence


@dataclass(frozen=True, eq=False)
class Output:
    """One of the outputs that `surglake_schemas.outputs` declares, for T samples.

    Scores are (T, names) floats. A category is (T,) positions in `names`. A number is (T,) floats, and has no
    names. A sample without a value has NaN, or UNLABELLED for a category.
    """

    values: np.ndarray
    names: tuple[str, ...] = ()

    def __getitem__(self, rows: slice | np.ndarray) -> "Output":
        return Output(self.values[rows], self.names)

    @property
    def is_scores(self) -> bool:
        return self.values.ndim == 2

    @property
    def is_category(self) -> bool:
        return bool(self.names) and not self.is_scores

    @property
    def known(self) -> np.ndarray:
        """(T,) whether each sample has a value."""
        if self.is_category:
            return self.values != UNLABELLED
        return ~np.isnan(self.values[:, 0] if self.is_scores else self.values)

    def missing(self, count: int) -> "Output":
        """The same output for `count` samples that have no value."""
        nothing = UNLABELLED if self.is_category else np.nan
        return Output(np.full((count, *self.values.shape[1:]), nothing, self.values.dtype), self.names)

    def tolist(self, decimals: int | None = None) -> list[Any]:
        """For each sample: a dict of scores by name, a category's name, a number, or None."""
        if self.is_category:
            return np.array([*self.names, None], object)[self.values].tolist()
        values = (self.values if decimals is None else self.values.astype(float).round(decimals)).tolist()
        if self.is_scores:
            values = [dict(zip(self.names, row, strict=True)) for row in values]
        return [value if is_known else None for value, is_known in zip(values, self.known, strict=True)]


def join_outputs(pieces: Sequence[tuple[int, Mapping[str, Output]]]) -> dict[str, Output]:
    """One piece after another, each given with its number of samples. They need not all have every output."""
    examples = {name: output for _, outputs in pieces for name, output in outputs.items()}
    return {
        name: Output(
            np.concatenate([(outputs.get(name) or like.missing(count)).values for count, outputs in pieces]),
            like.names,
        )
        for name, like in examples.items()
    }


@dataclass(frozen=True)
class Timeline:
    """What a model says about each sample of a video or stream."""

    model: str
    phases: list[str]
    fps: float
    times_s: np.ndarray
    """(T,)"""
    probabilities: np.ndarray
    """(T, phases), calibrated if the model is. NaN for a sample that it did not judge."""
    phase_ids: np.ndarray
    """(T,) the decided phase, or UNLABELLED. One that is held steady may not be the most probable."""
    offline: bool = False
    """True if the model looked at later frames."""
    warnings: tuple[str, ...] = ()
    """About the video, such as that it was cut off."""
    outputs: dict[str, Output] = field(default_factory=dict)
    """What it says beside the phase, such as `tools`."""

    def __post_init__(self) -> None:
        if undeclared := self.outputs.keys() - OUTPUTS:
            raise ValueError(f"Declare {', '.join(undeclared)} in surglake_schemas.outputs.Outputs")

    def __len__(self) -> int:
        return len(self.times_s)

    def __getitem__(self, rows: slice | np.ndarray) -> "Timeline":
        return replace(
            self,
            times_s=self.times_s[rows],
            probabilities=self.probabilities[rows],
            phase_ids=self.phase_ids[rows],
            outputs={name: output[rows] for name, output in self.outputs.items()},
        )

    @classmethod
    def join(cls, pieces: Sequence["Timeline"]) -> "Timeline":
        """One after another."""
        return replace(
            pieces[0],
            times_s=np.concatenate([piece.times_s for piece in pieces]),
            probabilities=np.concatenate([piece.probabilities for piece in pieces]),
            phase_ids=np.concatenate([piece.phase_ids for piece in pieces]),
            outputs=join_outputs([(len(piece), piece.outputs) for piece in pieces]),
        )

    def samples(self, decimals: int | None = None) -> list[dict[str, Any]]:
        """Each as plain values, under the names that live answers have. None where there is no value."""
        columns = {
            "time_s": Output(self.times_s),
            "phase": Output(self.phase_ids, tuple(self.phases)),
            "confidence": Output(self.confidence),
            "probabilities": Output(self.probabilities, tuple(self.phases)),
            **{name: self.outputs[name] for name in OUTPUTS if name in self.outputs},
        }
        rows = zip(*(column.tolist(decimals) for column in columns.values()), strict=True)
        return [dict(zip(columns, row, strict=True)) for row in rows]

    @property
    def names(self) -> list[str | None]:
        return Output(self.phase_ids, tuple(self.phases)).tolist()

    @property
    def confidence(self) -> np.ndarray:
        return self.probabilities[np.arange(len(self)), self.phase_ids]

    @property
    def seen(self) -> np.ndarray:
        """(T,) whether surgery was on screen. Elsewhere the phase is only held, and has no confidence."""
        return ~np.isnan(self.confidence)

    def segments(self) -> list[Interval]:
        """Runs of one phase. The time before and after the operation is in none."""
        return stretches(self.times_s, self.fps, during_operation(self.phase_ids, self.seen), self.phases)

    def footage_segments(self) -> list[Interval]:
        """Runs of one kind of footage, other than plain surgery."""
        return other_footage(self.times_s, self.fps, self.outputs.get("footage"))


def stretches(times_s: np.ndarray, fps: float, ids: np.ndarray, names: Sequence[str]) -> list[Interval]:
    """Runs of one id, but for UNLABELLED, by name. The last sample lasts one step."""
    edges_s = np.append(times_s, times_s[-1:] + 1 / fps)
    starts, ends, kinds = Runs.of(ids)
    runs = zip(edges_s[starts].tolist(), edges_s[ends].tolist(), kinds.tolist(), strict=True)
    return [
        Interval(start_s, end_s, names[id_], "model") for start_s, end_s, id_ in runs if id_ != UNLABELLED
    ]


def during_operation(phase_ids: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """UNLABELLED after the last sample that was `seen`: there the operation is over."""
    return np.where(np.logical_or.accumulate(seen[::-1])[::-1], phase_ids, UNLABELLED)


def other_footage(times_s: np.ndarray, fps: float, footage: Output | None) -> list[Interval]:
    found = stretches(times_s, fps, footage.values, footage.names) if footage else []
    return [stretch for stretch in found if stretch.name != "surgery"]

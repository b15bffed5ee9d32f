"""What a model said about one video."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from surglake.lake.samples import Stored
from surglake.timeline import UNLABELLED, Output, during_operation, other_footage, stretches
from surglake_schemas.records import Interval

Segment = tuple[float, float, str]
"""(start_s, end_s, name)"""
READERS = 16
"""Threads for reading many small files. On S3 they mostly wait."""


@dataclass(frozen=True)
class Answers:
    times_s: np.ndarray
    phase_ids: np.ndarray
    """Positions in `phases`, one for each time. UNLABELLED where there is no answer."""
    phases: Sequence[str]
    fps: float
    confidence: np.ndarray | None = None
    """NaN where no surgery was on screen."""
    footage: Output | None = None

    @classmethod
    def read(cls, stored: Stored, fps: float) -> "Answers":
        """From the `predictions` table."""
        rows = stored.read(["time_s", "phase", "confidence", "footage"])
        phases, footage = _category(rows["phase"]), _category(rows["footage"])
        times_s, confidence = rows["time_s"].to_numpy(), rows["confidence"].to_numpy()
        return cls(times_s, phases.values, phases.names, fps, confidence, footage if footage.names else None)

    def segments(self) -> list[Segment]:
        """The time before and after the operation is in none."""
        ids = self.phase_ids
        if self.confidence is not None:
            ids = during_operation(ids, ~np.isnan(self.confidence))
        return _plain(stretches(self.times_s, self.fps, ids, self.phases))

    def footage_segments(self) -> list[Segment]:
        """Of each kind of footage but plain surgery."""
        return _plain(other_footage(self.times_s, self.fps, self.footage))

    def footage_shares(self) -> dict[str, float]:
        """For each kind that occurs. Empty from a model that does not judge footage."""
        if self.footage is None:
            return {}
        return {kind: float((self.footage.values == n).mean()) for n, kind in enumerate(self.footage.names)}

    def mean_confidence(self) -> float | None:
        """Of the samples that have one."""
        if self.confidence is None or np.isnan(self.confidence).all():
            return None
        return float(np.nanmean(self.confidence))

    def in_terms_of(self, phases: Sequence[str], renames: Mapping[str, str]) -> "Answers":
        ids = np.array([*(phases.index(renames[name]) for name in self.phases), UNLABELLED])
        return replace(self, phase_ids=ids[self.phase_ids], phases=phases)


def _category(column: pa.ChunkedArray) -> Output:
    coded = column.combine_chunks().dictionary_encode()
    return Output(coded.indices.fill_null(UNLABELLED).to_numpy(), tuple(coded.dictionary.to_pylist()))


def _plain(intervals: list[Interval]) -> list[Segment]:
    return [(round(start_s, 6), round(end_s, 6), name) for start_s, end_s, name, _ in intervals]


def read_answers(stored: Mapping[str, Stored], fps: float) -> dict[str, Answers]:
    with ThreadPoolExecutor(READERS) as pool:
        return dict(zip(stored, pool.map(lambda rows: Answers.read(rows, fps), stored.values()), strict=True))

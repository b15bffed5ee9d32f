"""What a model said about one video."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from surglake.lake.samples import Stored
from surglake.run_lengths import Runs

READERS = 16
"""Threads for reading many small files. On S3 they mostly wait."""


@dataclass(frozen=True)
class Answers:
    times_s: np.ndarray
    phase_ids: np.ndarray
    """Positions in `phases`, one for each time."""
    phases: Sequence[str]
    fps: float
    confidence: np.ndarray | None = None

    @classmethod
    def read(cls, stored: Stored, fps: float) -> "Answers":
        """From the `predictions` table."""
        rows = stored.read(["time_s", "phase", "confidence"])
        coded = rows["phase"].combine_chunks().dictionary_encode()
        phases = coded.dictionary.to_pylist()
        return cls(
            rows["time_s"].to_numpy(), coded.indices.to_numpy(), phases, fps, rows["confidence"].to_numpy()
        )

    def segments(self) -> list[tuple[float, float, str]]:
        """(start_s, end_s, phase). The last sample lasts one step."""
        edges_s = np.append(self.times_s, self.times_s[-1:] + 1 / self.fps).round(6).tolist()
        return [
            (edges_s[a], edges_s[b], self.phases[id_])
            for a, b, id_ in zip(*Runs.of(self.phase_ids), strict=True)
        ]

    def in_terms_of(self, phases: Sequence[str], renames: Mapping[str, str]) -> "Answers":
        ids = np.array([phases.index(renames[name]) for name in self.phases])
        return Answers(self.times_s, ids[self.phase_ids], phases, self.fps, self.confidence)


def read_answers(stored: Mapping[str, Stored], fps: float) -> dict[str, Answers]:
    with ThreadPoolExecutor(READERS) as pool:
        return dict(zip(stored, pool.map(lambda rows: Answers.read(rows, fps), stored.values()), strict=True))

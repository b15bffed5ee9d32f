"""Phase timestamps: single moments, each somewhere inside a phase. They train a model, and score none."""

import math
from collections.abc import Sequence
from itertools import pairwise

from surglake.lake.added_phases import add_phases, settle_phases, spell
from surglake.lake.label_versions import LabelConflict, Timelines, Version, Versions, require_same_footage
from surglake.lake.rows import Row, Rows
from surglake_schemas.errors import UsageError
from surglake_schemas.records import Interval, Origin
from surglake_schemas.tables import PHASE_TIMESTAMPS, VIDEOS


class Timestamps:
    """Each is an `Interval` that ends where it starts."""

    def __init__(self, rows: Rows) -> None:
        self._rows, self._versions = rows, Versions(rows, PHASE_TIMESTAMPS, "phase")

    def current(self, dataset: str, video_id: str) -> Version:
        return self._versions.read(dataset, [video_id])[video_id][-1]

    def save(
        self,
        dataset: str,
        video_id: str,
        timestamps: Sequence[tuple[float, str]],
        author: str,
        base_version: int,
        origin: Origin = "person",
    ) -> int:
        """Replace all of a video's (time_s, phase) timestamps. Returns the version that holds them.

        Repeating a call saves nothing more. If others were saved since `base_version`, it raises
        `LabelConflict`.
        """
        names = spell(self._rows, dataset, [phase for _, phase in timestamps])
        wanted = sorted({(float(time_s), names[phase]) for time_s, phase in timestamps})
        self._check(dataset, video_id, wanted)
        saved = base_version

        def decide(timelines: Timelines) -> dict[str, Version]:
            nonlocal saved
            require_same_footage(video_id, timelines[video_id], base_version)
            current = timelines[video_id][-1]
            held, saved = {(row["start_s"], row["name"]): row for row in current.segments}, current.number
            if sorted(held) == wanted:
                return {}
            if current.number != base_version:
                raise LabelConflict(
                    f"Version {current.number} was saved by {current.saved_by} after version {base_version}"
                )
            rows: list[Row] = [
                held.get((time_s, phase)) or Interval(time_s, time_s, phase, origin)._asdict()
                for time_s, phase in wanted
            ]
            add_phases(self._rows, dataset, (phase for _, phase in wanted))
            saved += 1
            return {video_id: Version.new(saved, rows, author, corrected=True)}

        try:
            self._versions.advance(dataset, [video_id], decide)
        finally:
            settle_phases(self._rows, dataset)
        return saved

    def _check(self, dataset: str, video_id: str, timestamps: Sequence[tuple[float, str]]) -> None:
        durations_s = self._rows.read(VIDEOS, dataset=dataset, video_id=video_id)["duration_s"].to_pylist()
        if not durations_s:
            raise UsageError(f"{dataset!r} has no video {video_id!r}")
        for time_s, _ in timestamps:
            if not 0 <= time_s <= (durations_s[0] or math.inf):
                raise UsageError(f"A timestamp at {time_s:g} s lies outside {video_id}")
        for (time_s, one), (next_s, other) in pairwise(timestamps):
            if time_s == next_s:
                raise UsageError(f"The moment at {time_s:g} s cannot be in both {one!r} and {other!r}")

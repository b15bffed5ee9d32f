"""Numbered versions of labels. A label table holds each video's current one, and `label_history` the rest."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.compute as pc

from surglake.lake.rows import Key, Row, Rows
from surglake_schemas.errors import SurglakeError, UsageError
from surglake_schemas.records import Interval
from surglake_schemas.tables import LABEL_HISTORY, Table

INGEST = "ingest"
"""The author of labels that were read from files."""
REPLACEMENT = "ingest --replace"
"""Who saves the empty version that separates one footage's labels from the next one's."""


class LabelConflict(SurglakeError):
    """Someone else saved a newer version first."""


@dataclass(frozen=True)
class Version:
    """One video's labels at one time. Number 0 comes before its first labels."""

    number: int = 0
    rows: tuple[Row, ...] = ()
    """With the columns of `label_history`. Labels that were cleared leave one row, which has no times."""

    @classmethod
    def new(cls, number: int, segments: Iterable[Row], saved_by: str, corrected: bool) -> "Version":
        """`segments` that name their author keep it."""
        now = datetime.now(UTC)
        stamp = {"label_version": number, "saved_by": saved_by, "saved_at": now, "corrected": corrected}
        rows = ({"author": saved_by, "labelled_at": now, **row, **stamp} for row in list(segments) or [{}])
        return cls(number, tuple(rows))

    @property
    def segments(self) -> list[Row]:
        return sorted((row for row in self.rows if row.get("start_s") is not None), key=as_interval)

    @property
    def intervals(self) -> tuple[Interval, ...]:
        return tuple(map(as_interval, self.segments))

    @property
    def is_from_0_1(self) -> bool:
        """Its rows, like a tool's, lack the next three columns, and all name whoever saved them."""
        return not all(row.get("saved_at") for row in self.rows)

    @property
    def saved_by(self) -> str | None:
        return next((row.get("saved_by") or row["author"] for row in self.rows), None)

    @property
    def saved_at(self) -> datetime | None:
        return next((row.get("saved_at") or row["labelled_at"] for row in self.rows), None)

    @property
    def corrected(self) -> bool:
        """True if it stands in place of what the label files say."""
        if self.is_from_0_1:
            return any(row["author"] != INGEST or row["origin"] == "person" for row in self.rows)
        return any(row["corrected"] for row in self.rows)


def as_interval(row: Row) -> Interval:
    return Interval(row["start_s"], row["end_s"], row["name"] or "", row["origin"])


def footage_since(versions: Iterable[Version]) -> int:
    """The first version of the video's present footage. Earlier ones describe another surgery."""
    return max((v.number for v in versions if v.saved_by == REPLACEMENT and not v.corrected), default=0)


def require_same_footage(video_id: str, versions: Iterable[Version], base_version: int) -> None:
    if base_version < footage_since(versions):
        raise UsageError(f"The footage of {video_id} has been replaced since: open the video again")


Timelines = dict[str, list[Version]]
"""By video id, its versions in order. The last is the current one."""


class Versions:
    """Of one label table, whose `name_column` holds an interval's name."""

    def __init__(self, rows: Rows, table: Table, name_column: str) -> None:
        self._rows, self.table, self.name_column = rows, table, name_column

    def read(self, dataset: str, video_ids: Collection[str]) -> Timelines:
        # History is read first, so that a save in between cannot pass for labels that were cleared.
        past = self._past(dataset, video_ids)
        return self._joined(past, self._rows.read(self.table), dataset, video_ids)

    def advance(
        self, dataset: str, video_ids: Collection[str], decide: Callable[[Timelines], Mapping[str, Version]]
    ) -> None:
        """Make the versions that `decide` returns current. It is asked again if another writer gets in."""

        def replace(current: pa.Table) -> tuple[list[Row], list[Key]]:
            timelines = self._joined(self._past(dataset, video_ids), current, dataset, video_ids)
            new = decide(timelines)
            # History comes first: a crash in between leaves a copy there, and loses nothing.
            self._archive(dataset, {video_id: (timelines[video_id][-1], new[video_id]) for video_id in new})
            rows: list[Row] = [
                {**row, "dataset": dataset, "video_id": video_id, self.name_column: row["name"]}
                | {"time_s": row["start_s"]}
                for video_id, version in new.items()
                for row in version.segments
            ]
            return rows, [(dataset, video_id) for video_id in new]

        self._rows.transact(self.table, replace)

    def _past(self, dataset: str, video_ids: Collection[str]) -> Timelines:
        return versions_in(self._rows.read(LABEL_HISTORY, kind=self.table.name), "name", dataset, video_ids)

    def _joined(
        self, past: Timelines, current: pa.Table, dataset: str, video_ids: Collection[str]
    ) -> Timelines:
        present = versions_in(current, self.name_column, dataset, video_ids)
        timelines = {}
        for video_id in video_ids:
            earlier = [Version(), *past[video_id]]
            if present[video_id]:
                latest = present[video_id][-1]
            elif earlier[-1].segments:  # Release 0.1 left no row for labels that a file withdrew.
                latest = Version(earlier[-1].number + 1)
            else:
                latest = earlier[-1]
            timelines[video_id] = [*(v for v in earlier if v.number < latest.number), latest]
        return timelines

    def _archive(self, dataset: str, changes: Mapping[str, tuple[Version, Version]]) -> None:
        """Keep each old version, and each new one that is empty: its own table has no row to show for it."""
        kept = {
            video_id: [old] if new.segments else [old, new]
            for video_id, (old, new) in changes.items()
            if old.number or not new.segments
        }

        def decide(history: pa.Table) -> tuple[list[Row], list[Key]]:
            ours = _of_videos(history, dataset, kept).to_pylist()
            # A writer that is about to lose a race must not hide the winner's labels.
            filled = {_version_key(row) for row in ours if row["start_s"] is not None}
            named = (
                {**row, "dataset": dataset, "video_id": video_id, "kind": self.table.name}
                for video_id, versions in kept.items()
                for version in versions
                for row in version.rows
            )
            added = [row for row in named if _version_key(row) not in filled]
            replaced = set(map(_version_key, added))
            return [*(row for row in ours if _version_key(row) not in replaced), *added], []

        if kept:
            self._rows.transact(LABEL_HISTORY, decide)


def versions_in(rows: pa.Table, name_column: str, dataset: str, video_ids: Collection[str]) -> Timelines:
    """The versions that a table's rows belong to. Any other video has an empty list."""
    grouped: dict[tuple[str, int], list[Row]] = defaultdict(list)
    for row in _of_videos(rows, dataset, video_ids).to_pylist():
        # A moment is an interval that ends where it starts.
        named = dict.fromkeys(("start_s", "end_s"), row.get("time_s")) | row | {"name": row.get(name_column)}
        grouped[row["video_id"], row["label_version"]].append(named)
    timelines: Timelines = defaultdict(list)
    for video_id, number in sorted(grouped):
        timelines[video_id].append(Version(number, tuple(grouped[video_id, number])))
    return timelines


def _of_videos(rows: pa.Table, dataset: str, video_ids: Collection[str]) -> pa.Table:
    rows = rows.filter(pc.equal(rows["dataset"], dataset))
    return rows.filter(pc.is_in(rows["video_id"], pa.array(list(video_ids), pa.string())))


def _version_key(row: Row) -> Key:
    return row["video_id"], row["kind"], row["label_version"]

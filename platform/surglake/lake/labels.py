"""A lake's labels: those read from files, and the corrections that stand in their place."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pyarrow.compute as pc

from surglake.lake.added_phases import add_phases, settle_phases, spell
from surglake.lake.label_edits import checked, with_authors
from surglake.lake.label_versions import (
    INGEST,
    REPLACEMENT,
    LabelConflict,
    Timelines,
    Version,
    Versions,
    footage_since,
    require_same_footage,
    versions_in,
)
from surglake.lake.rows import Row, Rows
from surglake.lake.tags import read_tags
from surglake_schemas.errors import UsageError
from surglake_schemas.records import Interval, Labels
from surglake_schemas.tables import (
    ANNOTATOR_PHASES,
    FILE_PHASES,
    LABEL_HISTORY,
    OUT_OF_BODY_LABELS,
    PHASE_LABELS,
    PHASE_TIMESTAMPS,
    TOOL_LABELS,
    TOOL_SPANS,
)

_PARTS = {
    "phases": (PHASE_LABELS, "phase"),
    "tools": (TOOL_LABELS, "tool"),
    "tool_spans": (TOOL_SPANS, ""),
    "out_of_body": (OUT_OF_BODY_LABELS, ""),
    "timestamps": (PHASE_TIMESTAMPS, "phase"),
}
"""For each field of `Labels`: its table, and the column that holds an interval's name."""


class LabelStore:
    """`correct`, `restore`, `clear` and `follow_file` each save a change to version `base_version`.

    They return the number of the version that holds it. Repeating a call saves nothing more, and returns the
    same number. If another change has been saved since `base_version`, they raise `LabelConflict`.
    """

    def __init__(self, rows: Rows) -> None:
        self._rows = rows
        self._parts = {part: Versions(rows, *where) for part, where in _PARTS.items()}
        self._phases = self._parts["phases"]

    def read(self, dataset: str, video_id: str | None = None) -> dict[str, Labels]:
        """By video id. Videos with no labels are left out."""
        found: dict[str, dict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))
        for part, (table, name_column) in _PARTS.items():
            rows = self._rows.read(table, dataset=dataset, video_id=video_id)
            names: Any = rows[name_column].to_pylist() if name_column else [""] * len(rows)
            times = ("time_s", "time_s") if "time_s" in table.schema.names else ("start_s", "end_s")
            ids, starts, ends, origins = (rows[c].to_pylist() for c in ("video_id", *times, "origin"))
            for video, *interval in zip(ids, starts, ends, names, origins, strict=True):
                found[video][part].append(Interval(*interval))
        for video, tags in read_tags(self._rows, dataset, video_id).items():
            found[video]["tags"] = list(tags)
        return {
            video: Labels(**{part: tuple(sorted(intervals)) for part, intervals in parts.items()})
            for video, parts in found.items()
        }

    def history(self, dataset: str, video_id: str) -> list[Version]:
        """The versions of a video's phases, from 0 to the current one."""
        return self._phases.read(dataset, [video_id])[video_id]

    def version(self, dataset: str, video_id: str) -> int:
        """Of the current phase labels; 0 if there have never been any."""
        return self.history(dataset, video_id)[-1].number

    def corrected(self, dataset: str) -> set[str]:
        """The videos whose phases a person has corrected or cleared, and which so ignore the label files."""
        return set(self._corrections(dataset))

    def from_files(self, dataset: str) -> dict[str, Labels]:
        """What `read` would give if nobody had corrected anything: the label files as last ingested."""
        labels = {video_id: replace(found, tags=()) for video_id, found in self.read(dataset).items()}
        for video_id, file in self._files(dataset, self._corrections(dataset)).items():
            labels[video_id] = replace(labels.get(video_id, Labels()), phases=file.intervals)
        return {video_id: found for video_id, found in labels.items() if found != Labels()}

    def file_version(self, dataset: str, video_id: str) -> Version:
        """A video's phases as the label files gave them when last ingested."""
        return self._files(dataset, self._phases.read(dataset, [video_id]))[video_id]

    def ingest(
        self, dataset: str, labels: Mapping[str, Labels], leave: Mapping[str, Collection[str]] | None = None
    ) -> list[str]:
        """Store labels read from files. Returns the videos whose corrected phases were kept instead.

        `leave` names, by video, the fields of `Labels` that the files do not speak of. They stay as they are.
        """
        kept: Timelines = {}
        overruled: list[str] = []
        for part, versions in self._parts.items():
            new = {v: getattr(labels[v], part) for v in labels if part not in (leave or {}).get(v, ())}
            if any(new.values()) or self._has_rows(dataset, versions):
                corrected = _ingest(versions, dataset, new)
                kept |= corrected if versions is self._phases else {}
                overruled += [v for v, found in corrected.items() if new[v] and new[v] != found[-1].intervals]
        # The files' phases wait here, for whoever goes back to them.
        waiting = [
            {**row, "dataset": dataset, "video_id": video_id, "phase": row.get("name")}
            for video_id, file in self._files(dataset, kept).items()
            if file.intervals != tuple(sorted(labels[video_id].phases))
            for row in _from_file(kept[video_id][-1].number, labels[video_id].phases).rows
        ]
        self._rows.replace(FILE_PHASES, waiting)
        return list(dict.fromkeys([*kept, *overruled]))

    def start_afresh(self, dataset: str, video_ids: Collection[str]) -> None:
        """These ids now name other footage. Their phases move to the history, and cannot come back."""

        def decide(timelines: Timelines) -> dict[str, Version]:
            return {
                video_id: Version.new(last.number + 1, (), REPLACEMENT, corrected=False)
                for video_id, (*_, last) in timelines.items()
            }

        self._phases.advance(dataset, video_ids, decide)
        annotators = Versions(self._rows, ANNOTATOR_PHASES, "phase")
        for versions in (annotators, self._parts["timestamps"], self._parts["out_of_body"]):
            if labelled := [v for v, found in versions.read(dataset, video_ids).items() if found[-1].number]:
                versions.advance(dataset, labelled, decide)
        settle_phases(self._rows, dataset)

    def overrule(
        self, dataset: str, part: str, labels: Mapping[str, Collection[Interval]], author: str
    ) -> list[str]:
        """Save one field of `Labels` for many videos, as corrections that keep the origins given.

        Returns the videos that changed. A segment that stays as it was keeps its author and date.
        """
        new: dict[str, Version] = {}

        def decide(timelines: Timelines) -> dict[str, Version]:
            new.clear()
            files = self._files(dataset, timelines) if part == "phases" else {}
            for video_id, (*_, current) in timelines.items():
                held = dict(zip(current.intervals, current.segments, strict=True))
                if (wanted := tuple(sorted(labels[video_id]))) != current.intervals:
                    rows = [held.get(interval) or interval._asdict() for interval in wanted]
                    corrected = video_id not in files or wanted != files[video_id].intervals
                    new[video_id] = Version.new(current.number + 1, rows, author, corrected)
            add_phases(self._rows, dataset, (i.name for v in new.values() for i in v.intervals if i.name))
            return new

        if labels:
            try:
                self._parts[part].advance(dataset, labels, decide)
            finally:
                settle_phases(self._rows, dataset)
        return list(new)

    def correct(
        self, dataset: str, video_id: str, phases: Sequence[Interval], author: str, base_version: int
    ) -> int:
        """Segments that are new or changed become `author`'s, with origin `person` unless it is `model`."""
        edited = checked(phases)

        def edit(base: Version) -> list[Row]:
            names = spell(self._rows, dataset, [interval.name for interval in edited])
            return with_authors([i._replace(name=names[i.name]) for i in edited], base)

        return self._save(dataset, video_id, author, base_version, edit)

    def restore(self, dataset: str, video_id: str, version: int, author: str, base_version: int) -> int:
        """Bring an earlier version back, with its segments' authors."""
        versions = self.history(dataset, video_id)
        earlier = next((v for v in versions if v.number == version > 0), None)
        if earlier is None:
            raise UsageError(f"The labels of {video_id} have no version {version}")
        if version < footage_since(versions):
            raise UsageError(f"Version {version} labels other footage, which {video_id} has since replaced")
        return self._put_back(dataset, video_id, author, base_version, earlier)

    def clear(self, dataset: str, video_id: str, author: str, base_version: int) -> int:
        """Leave the video without phases, whatever the label files say."""
        return self._put_back(dataset, video_id, author, base_version, Version())

    def follow_file(self, dataset: str, video_id: str, author: str, base_version: int) -> int:
        """Go back to the label files as last ingested. Later changes to them then load again."""
        return self._put_back(dataset, video_id, author, base_version, self.file_version(dataset, video_id))

    def _put_back(self, dataset: str, video_id: str, author: str, base_version: int, old: Version) -> int:
        def edit(_: Version) -> list[Row]:
            # A phase may have left the dataset since, and come back in another spelling.
            names = spell(self._rows, dataset, [interval.name for interval in old.intervals])
            return [{**row, "name": names[row["name"]]} for row in old.segments]

        return self._save(dataset, video_id, author, base_version, edit)

    def _save(
        self,
        dataset: str,
        video_id: str,
        author: str,
        base_version: int,
        edit: Callable[[Version], list[Row]],
    ) -> int:
        saved = base_version

        def decide(timelines: Timelines) -> dict[str, Version]:
            nonlocal saved
            require_same_footage(video_id, timelines[video_id], base_version)
            current, versions = timelines[video_id][-1], {v.number: v for v in timelines[video_id]}
            segments = edit(versions.get(base_version, Version()))
            intervals = Version(rows=tuple(segments)).intervals
            if current.number != base_version:
                saved = base_version + 1
                if saved in versions and (versions[saved].saved_by, versions[saved].intervals) == (
                    author,
                    intervals,
                ):
                    return {}  # An earlier try arrived, and only its answer was lost.
                by = f" by {current.saved_by}" if current.saved_by else ""
                raise LabelConflict(f"Version {current.number} was saved{by} after version {base_version}")
            corrected = intervals != self._files(dataset, timelines)[video_id].intervals
            if (intervals, corrected) == (current.intervals, current.corrected):
                saved = base_version
                return {}
            saved = base_version + 1
            # Phases come first, so that no reader meets a label whose phase the dataset lacks.
            add_phases(self._rows, dataset, (interval.name for interval in intervals))
            return {video_id: Version.new(saved, segments, author, corrected)}

        try:
            self._phases.advance(dataset, [video_id], decide)
        finally:
            settle_phases(self._rows, dataset)
        return saved

    def _corrections(self, dataset: str) -> Timelines:
        edited = pc.field("corrected") | (pc.field("origin") != "file")
        suspects = {
            video_id
            for table in (PHASE_LABELS, LABEL_HISTORY)
            for video_id in self._rows.read(table, dataset=dataset).filter(edited)["video_id"].to_pylist()
        }
        return {
            video_id: v for video_id, v in self._phases.read(dataset, suspects).items() if v[-1].corrected
        }

    def _files(self, dataset: str, timelines: Timelines) -> dict[str, Version]:
        """For each video, the later of its last uncorrected version and what waits in `file_phases`."""
        waiting = versions_in(self._rows.read(FILE_PHASES), "phase", dataset, timelines)
        return {
            video_id: max(
                [*(v for v in versions if not v.corrected), *waiting[video_id]], key=lambda v: v.number
            )
            for video_id, versions in timelines.items()
        }

    def _has_rows(self, dataset: str, versions: Versions) -> bool:
        current = self._rows.read(versions.table, dataset=dataset)
        return bool(
            len(current) or len(self._rows.read(LABEL_HISTORY, dataset=dataset, kind=versions.table.name))
        )


def _ingest(versions: Versions, dataset: str, new: Mapping[str, Collection[Interval]]) -> Timelines:
    """Returns the videos that were left alone because they are corrected."""
    kept: Timelines = {}

    def decide(timelines: Timelines) -> dict[str, Version]:
        nonlocal kept
        kept = {video_id: found for video_id, found in timelines.items() if found[-1].corrected}
        return {
            video_id: _from_file(current.number + 1, new[video_id])
            for video_id, (*_, current) in timelines.items()
            if video_id not in kept and current.intervals != tuple(sorted(new[video_id]))
        }

    versions.advance(dataset, new, decide)
    return kept


def _from_file(number: int, intervals: Collection[Interval]) -> Version:
    return Version.new(number, (interval._asdict() for interval in intervals), INGEST, corrected=False)

"""Labels from files, for videos that the lake has. Unlike an ingest, an import stands as a correction."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from surglake.ingestion.admission import match_stored_videos
from surglake.ingestion.neutral_ids import NeutralIds
from surglake.ingestion.report import IngestReport
from surglake.ingestion.split_planning import deal_splits
from surglake.ingestion.tags import TagLoading
from surglake.lake import Lake
from surglake.lake.access_log import log_access, system_user
from surglake.lake.splits import join_a_split
from surglake.readers import read_collection
from surglake.readers.alignment import Aligned, align, frame_clock
from surglake.readers.collection import Collection
from surglake.readers.fit import Length, doubts
from surglake.readers.folder import Folder
from surglake.readers.records import Recording
from surglake.storage import Location
from surglake.timeline import tool_presence
from surglake.video import probe
from surglake_schemas.errors import SurglakeError, UsageError
from surglake_schemas.records import Dataset, Interval, Labels, Video
from surglake_schemas.settings.base import resolve
from surglake_schemas.settings.ingest import IngestSettings

_PARTS = ("phases", "timestamps", "out_of_body")
_SHOWN = {
    "phases": "phases",
    "annotators": "labels of annotators",
    "timestamps": "timestamps",
    "out_of_body": "marks of out of body",
}


@dataclass
class Imported:
    """What `import_labels` did, or in a dry run would do.

    Attributes:
        changed: By video id: which of `phases`, `timestamps`, `out_of_body` and `annotators` changed.
        unchanged: The videos that had these labels already.
        to_compare: Those that now have several annotators, or an annotator beside their truth.
        failed: By video id: why none of its labels were saved.
        problems: Errors that belong to no one video, such as labels for a video that is not there.
        tags_changed: How many frames gained or changed tool tags.
    """

    dataset: str
    dry_run: bool = False
    changed: dict[str, list[str]] = field(default_factory=dict)
    unchanged: list[str] = field(default_factory=list)
    to_compare: list[str] = field(default_factory=list)
    failed: dict[str, str] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    tags_changed: int = 0

    def __str__(self) -> str:
        counts = {
            **{
                f"videos with new {what}": sum(part in c for c in self.changed.values())
                for part, what in _SHOWN.items()
            },
            "frames with new tool tags": self.tags_changed,
            "videos unchanged": len(self.unchanged),
            "videos failed": len(self.failed),
        }
        lines = (f"  {count} {what}" for what, count in counts.items() if count)
        return "\n".join([f"Dataset {self.dataset}{', dry run' if self.dry_run else ''}", *lines])


def import_labels(
    lake: Lake,
    path: str | os.PathLike[str],
    dataset: str | None = None,
    *,
    annotator: str | None = None,
    author: str | None = None,
    settings: Mapping[str, Any] | None = None,
    dry_run: bool = False,
) -> Imported:
    """Save the labels in a file or folder as a new version. What they replace stays in the history.

    Args:
        lake: The lake, which must hold the videos.
        path: A file, a folder, or `s3://bucket/prefix`.
        dataset: Needed if the lake holds several.
        annotator: Keep the phases as this person's own, and leave the truth alone.
        author: Who saves them. By default, the user of the operating system.
        settings: Ingest settings by name, such as `{"source_fps": 24}`.
        dry_run: Say what would change, and save nothing.
    """
    record = lake.dataset(dataset)
    chosen = resolve(IngestSettings, {"annotators": True}, settings or {})
    videos = {video.video_id: video for video in lake.videos(record.dataset) if not video.is_recording}
    collection = _read(lake, Folder.of(Location.of(path)), record, videos, chosen)
    report = Imported(record.dataset, dry_run, problems=collection.problems, warnings=collection.warnings)
    aligned = _aligned(collection, videos, chosen, report)
    if not (aligned or report.failed or report.problems or collection.tag_sheets):
        raise UsageError(" ".join([f"Found no labels in {path}.", *report.warnings]))
    changes = _Changes(lake, report, annotator)
    for video_id, found in aligned.items():
        changes.add(videos[video_id], collection.recordings[video_id], found, record.tools)
    if not dry_run:
        changes.save(author or system_user(), chosen)
    labelled = set(report.changed)
    if collection.tag_sheets:
        said = IngestReport(record.dataset, "", dry_run, problems=report.problems, warnings=report.warnings)
        loading = TagLoading(lake, lake.dataset(record.dataset), videos, collection, chosen, said)
        labelled |= {video_id for video_id, count in loading.run(None, False).changed.items() if count}
        report.tags_changed = said.tags_changed
    if labelled and not dry_run:
        log_access(lake, "labelled", videos=[(record.dataset, video_id) for video_id in sorted(labelled)])
    return report


def _read(
    lake: Lake, folder: Folder, record: Dataset, videos: Mapping[str, Video], settings: IngestSettings
) -> Collection:
    names = NeutralIds(lake, record, videos, settings.neutral_ids).names_of(videos)

    def admit(collection: Collection) -> None:
        for video_id, recording in list(collection.recordings.items()):
            if not (recording.annotations or recording.problems or recording.warnings):
                del collection.recordings[video_id]
        match_stored_videos(collection, videos, names)

    reading = settings.model_copy(update={"phase_names": record.phase_aliases | settings.phase_names})
    return read_collection(
        folder, reading, record.phases, record.tools, stored=names, dataset=record.dataset, admit=admit
    )


def _aligned(
    collection: Collection, videos: Mapping[str, Video], settings: IngestSettings, report: Imported
) -> dict[str, Aligned]:
    lengths = {v: Length(videos[v].duration_s or 0, videos[v].native_fps) for v in collection.recordings}
    doubtful, aligned = doubts(collection.recordings, lengths, settings), {}
    for video_id, recording in collection.recordings.items():
        problems = [*recording.problems, *filter(None, [doubtful.get(video_id)])]
        try:
            clock = frame_clock(recording, [probe(file.location) for file in recording.videos], settings)
            clock = replace(clock, fps=clock.fps or videos[video_id].native_fps)
            found = align(recording, clock, videos[video_id].duration_s, settings)
        except SurglakeError as error:
            problems.append(str(error))
        if problems:
            report.failed[video_id] = "; ".join(problems)
        else:
            aligned[video_id] = found
            report.warnings += [
                f"{video_id}: {w}" for w in dict.fromkeys([*recording.warnings, *found.warnings])
            ]
    return aligned


class _Changes:
    def __init__(self, lake: Lake, report: Imported, annotator: str | None) -> None:
        self._lake, self._report, self._annotator = lake, report, annotator
        self._labels, self._people = lake.labels.read(report.dataset), lake.annotators.read(report.dataset)
        self._parts: dict[str, dict[str, tuple[Interval, ...]]] = {part: {} for part in _PARTS}
        self._annotators: dict[str, dict[str, tuple[Interval, ...]]] = {}

    def add(self, video: Video, recording: Recording, found: Aligned, tools: list[str]) -> None:
        report, video_id, new, own = self._report, video.video_id, found.labels, found.annotators
        stored, people = self._labels.get(video_id, Labels()), self._people.get(video_id, {})
        if self._annotator is not None:
            if len(own) > 1:
                report.failed[video_id] = (
                    f"its files name several annotators ({', '.join(own)}): leave out the option `annotator`"
                )
                return
            phases = next(iter(own.values()), new.phases)
            own = {self._annotator: phases} if phases else {}
        spelt = self._lake.annotators.spelt(report.dataset, own)
        own = {spelt[name]: phases for name, phases in own.items()}
        # One annotator's labels are the truth only for as long as nobody has said anything else.
        is_alone = people.keys() <= own.keys() and (
            not stored.confirmed.phases or stored.phases in people.values()
        )
        is_news = any(phases != people.get(name) for name, phases in own.items())
        if self._annotator is not None or (recording.is_unanimous and not (is_alone and is_news)):
            new = replace(new, phases=())
        changed = [part for part in _PARTS if getattr(new, part) not in ((), getattr(stored, part))]
        for part in changed:
            self._parts[part][video_id] = getattr(new, part)
        if is_news:
            self._annotators[video_id] = own
            changed.append("annotators")
        if own and not new.phases:
            report.to_compare += [video_id] * (len(people | own) + bool(stored.phases) > 1)
        if changed:
            report.changed[video_id] = changed
        else:
            report.unchanged.append(video_id)
        if "phases" in changed and any(
            interval.origin == "person" for interval in {*stored.phases} - {*new.phases}
        ):
            report.warnings.append(
                f"{video_id}: this replaces segments that a person saved. They stay in its history"
            )
        if new.tool_spans and not _same_tools(video, new, stored, tools):
            report.warnings.append(
                f"{video_id}: its tool labels were left out. To load them, use `surglake ingest`"
            )

    def save(self, author: str, settings: IngestSettings) -> None:
        lake, dataset = self._lake, self._report.dataset
        lake.annotators.load(dataset, self._annotators, author)
        for part, labels in self._parts.items():
            lake.labels.overrule(dataset, part, labels, author)
        confirmed = [v for v, phases in self._parts["phases"].items() if Labels(phases).confirmed.phases]
        deal_splits(lake, dataset, confirmed, settings)
        for video_id in self._parts["timestamps"]:
            join_a_split(lake, dataset, video_id)


def _same_tools(video: Video, one: Labels, other: Labels, tools: list[str]) -> bool:
    times_s = np.arange(video.duration_s or 0)
    ours, theirs = (tool_presence(replace(labels, tags=()), times_s, tools) for labels in (one, other))
    return np.array_equal(ours, theirs)

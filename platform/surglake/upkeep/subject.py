"""What an erasure would take: a video, under every name that the lake has known it by."""

import math
from collections import defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
from natsort import natsorted

from surglake.bundle import Bundle
from surglake.lake import Lake
from surglake.lake.footage import footage_groups
from surglake.lake.history import data_files, logged_partitions
from surglake.lake.log_files import in_parallel
from surglake.lake.parquet import read_parquet, with_columns
from surglake.lake.served import recording_folder, recording_note
from surglake.storage import File
from surglake.upkeep.receipts import recording_mark, when_erased
from surglake_schemas.errors import DamageError, UsageError
from surglake_schemas.http import LIVE_DATASET
from surglake_schemas.manifest import Manifest
from surglake_schemas.records import Video, video_key
from surglake_schemas.tables import TABLES, VIDEOS, SampleTable

VideoName = tuple[str, str]
VIDEO_COLUMNS = ("dataset", "video_id")
_IDENTITY = (
    *VIDEO_COLUMNS,
    "status",
    "duration_s",
    "content_hash",
    "part_hashes",
    "source",
    "source_key",
    "patient",
)


@dataclass(frozen=True)
class Subject:
    videos: list[VideoName]
    """The one that was asked for, then its copies, its parts and its earlier ids."""
    hashes: list[str]
    former_holders: list[VideoName]
    """Ids that held this content once and hold another video now. Only their superseded samples go."""
    sources: list[str]
    """The original files, which are outside the lake and stay."""
    originals: list[VideoName] = field(default_factory=list)
    """If the video is only a failed copy: the surgery that it is a copy of, which stays."""
    look_alikes: list[VideoName] = field(default_factory=list)
    """Other files that seem to show the same footage. That is a judgement, so they stay."""
    patients: list[str] = field(default_factory=list)
    """If a patient is being erased: what the lake calls them."""
    identifiers: list[str] = field(default_factory=list)
    """Their ids, numbers and names, to be searched for afterwards. So are `file_names`."""
    file_names: list[str] = field(default_factory=list)
    birth_dates: list[str] = field(default_factory=list)
    """Only to be kept out of the receipt: a search for a date would find the lake's own."""
    key_files: list[str] = field(default_factory=list)
    """The keys and sheets that name them. These are outside the lake, and stay."""
    erased_before: str | None = None
    """When, if nothing is left to erase."""

    @classmethod
    def joined(cls, subjects: Sequence["Subject"]) -> "Subject":
        videos = list(dict.fromkeys(name for subject in subjects for name in subject.videos))

        def every(part: str) -> list[Any]:
            return sorted({item for subject in subjects for item in getattr(subject, part)} - set(videos))

        return cls(
            videos,
            every("hashes"),
            every("former_holders"),
            every("sources"),
            every("originals"),
            every("look_alikes"),
        )

    def is_in(self, manifest: Manifest) -> bool:
        keys = {video_key(*video) for video in self.videos}
        return bool(keys & manifest.seen or set(self.hashes) & set(manifest.content_hashes))

    def models(self, lake: Lake) -> list[str]:
        """The versions that were trained or validated on it, or that build on one that was."""

        def has_seen(bundle: Bundle) -> bool:
            return any(self.is_in(part.manifest) for part in bundle.lineage())

        return [bundle.id for bundle in lake.models.all() if has_seen(bundle)]


def find_subject(lake: Lake, video_id: str, dataset: str | None = None) -> Subject:
    """`dataset` may be left out if only one has such a video."""
    past = past_rows(lake)
    current = {(video.dataset, video.video_id): video for video in lake.videos(status=None)}
    return subject_of(lake, _locate(lake, video_id, dataset, past), past, current)


def subject_of(
    lake: Lake, asked: VideoName, past: Mapping[VideoName, list[Video]], current: Mapping[VideoName, Video]
) -> Subject:
    """`past` is `past_rows`, and `current` has every row of `videos`."""

    def sources(names: Iterable[VideoName]) -> list[str]:
        rows = (row for name in names for row in past.get(name, ()))
        return sorted({row.source for row in rows if row.source and not row.is_recording})

    last = [current[asked]] if asked in current else past.get(asked, [])
    if all(row.status == "failed" for row in last):
        loaded = {name: video for name, video in current.items() if video.status == "ready"}
        if originals := [name for name, video in loaded.items() if _share_files([video], last)]:
            return Subject([asked], [], [], sources([asked]), originals=originals)

    videos, rows = _same_surgery(asked, past, current)
    hashes = {digest for row in rows for digest in row.hashes}
    if asked[0] == LIVE_DATASET and (note := recording_note(recording_folder(lake.root, asked[1]))):
        hashes.add(note["content_hash"])
    former = sorted(name for name, held in past.items() if name not in videos and _share_files(held, rows))
    groups = footage_groups(lake)
    footage = {groups[digest] for digest in hashes if digest in groups}
    alike = [n for n, v in current.items() if n not in videos and groups.get(v.content_hash or "") in footage]
    alike += [name for name in _likely_parts(current.get(asked), current) if name not in (*videos, *alike)]
    return Subject(videos, sorted(hashes), former, sources(videos), look_alikes=alike)


def _likely_parts(joined: Video | None, current: Mapping[VideoName, Video]) -> list[VideoName]:
    """Format 1 kept no hashes of parts. These are neighbours whose sizes and lengths add up to its own."""
    if joined is None or joined.source_key or not joined.source_stamp:
        return []
    filmed = [video for video in current.values() if video.source_stamp and video.hashes]
    run: deque[Video] = deque()
    size, wanted, length_s = 0, _size(joined), joined.duration_s or 0
    for video in natsorted(filmed, key=lambda video: (video.dataset, video.video_id)):
        if video is not joined:
            run.append(video)
            size += _size(video)
        while size > wanted:
            size -= _size(run.popleft())
        if size == wanted and len(run) > 1 and math.isclose(sum(v.duration_s or 0 for v in run), length_s):
            return [(part.dataset, part.video_id) for part in run]
    return []


def _size(video: Video) -> int:
    """In bytes. A content hash starts with it."""
    prefix, dash, _ = (video.content_hash or "").partition("-")
    return int(prefix, 16) if dash else 0


def _same_surgery(
    asked: VideoName, past: Mapping[VideoName, list[Video]], current: Mapping[VideoName, Video]
) -> tuple[list[VideoName], list[Video]]:
    """The ids that are linked to `asked` through their files, and the rows that show those files."""
    in_use = {video.content_hash for video in current.values()}

    def own(name: VideoName) -> list[Video]:
        # What an id once held by mistake, and another id holds now, is another patient's.
        earlier = [row for row in past.get(name, ()) if row.content_hash not in in_use]
        return [current[name], *earlier] if name in current else earlier

    def held(name: VideoName) -> list[Video]:
        return [current[name]] if name in current and current[name].hashes else past[name]

    videos, rows = [asked], own(asked) if asked in current else list(past.get(asked, ()))
    while linked := sorted(name for name in past if name not in videos and _share_files(held(name), rows)):
        videos += linked
        rows += [row for name in linked for row in own(name)]
    return videos, rows


def _share_files(some: list[Video], others: list[Video]) -> bool:
    return any(one.shares_files_with(other) for one in some for other in others)


def past_rows(lake: Lake) -> dict[VideoName, list[Video]]:
    """What identifies each video, from every version of `videos` that is still there."""
    schema = pa.schema(map(VIDEOS.schema.field, _IDENTITY))

    def add_rows(file: File) -> None:
        with suppress(DamageError):  # Litter, or the half of a killed writer's file.
            columns = with_columns(read_parquet(file.location), schema).to_pydict()
            columns["part_hashes"] = [tuple(hashes or ()) for hashes in columns["part_hashes"]]
            distinct.update(list(zip(*columns.values(), strict=True)))

    distinct: set[tuple] = set()
    in_parallel(add_rows, data_files(lake.log(VIDEOS)).values())
    found = defaultdict(list)
    for values in distinct:
        found[values[:2]].append(Video(**dict(zip(_IDENTITY, values, strict=True))))
    return dict(found)


def _locate(
    lake: Lake, video_id: str, dataset: str | None, past: Mapping[VideoName, list[Video]]
) -> VideoName:
    homes = {LIVE_DATASET, *(row.dataset for row in lake.datasets()), *(home for home, _ in past)}
    names = [(home, video_id) for home in ([dataset] if dataset else sorted(filter(None, homes)))]
    found = [name for name in names if name in past or _has_files(lake, name)]
    found = found or [name for name in names if _may_have_traces(lake, name)]
    if len(found) > 1:
        raise UsageError(
            f"Give the option `dataset`: {video_id!r} is in {', '.join(home for home, _ in found)}"
        )
    if not found:
        where = repr(dataset) if dataset else "The lake"
        marks = (recording_mark(video_id) if name[0] == LIVE_DATASET else video_key(*name) for name in names)
        why = (
            f": it has been erased, {when}"
            if (when := when_erased(lake, marks))
            else ", now or in an old version"
        )
        raise UsageError(f"{where} has no video {video_id!r}{why}")
    return found[0]


def _may_have_traces(lake: Lake, video: VideoName) -> bool:
    """Format 1's erasures left a video's earlier id in the logs. Either id has them done again."""
    erased = lake.erased()
    if video_key(*video) in erased.digests - erased.ids:
        return True
    logs = (lake.log(table) for table in TABLES.values() if isinstance(table, SampleTable))
    return any(
        (p["dataset"], p["video_id"]) == video for log in logs for p in logged_partitions(log).values()
    )


def _has_files(lake: Lake, video: VideoName) -> bool:
    """A job that is running, or was killed, has samples and labels with no row in `videos`."""
    folders = [lake.root / t.name / video_key(*video) for t in TABLES.values() if isinstance(t, SampleTable)]
    if video[0] == LIVE_DATASET:
        folders.append(recording_folder(lake.root, video[1]))
    return bool(lake.labels.read(*video)) or any(folder.walk() for folder in folders)

"""Clips of stored videos, cut from their sources: which stretches, and the files that hold them."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from math import isfinite

import pyarrow as pa

from surglake.ingestion.sources import Sources
from surglake.lake import Lake
from surglake.lake.access_log import log_download
from surglake.lake.hiding import hiding_for
from surglake.readers.names import fold
from surglake.reporting.file_names import file_name
from surglake.storage import Location
from surglake.video.cutting import cut_clip
from surglake.video.grid import ROUNDING_S
from surglake_schemas.errors import SurglakeError, UsageError
from surglake_schemas.records import Video

_SECONDS_TYPES = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)


@dataclass(frozen=True)
class Stretch:
    video: Video
    start_s: float
    end_s: float
    name: str | None = None
    is_unconfirmed: bool = False
    """A prediction, or a label that nobody has confirmed, says where it lies."""

    def file_name(self, reveal: bool) -> str:
        times = "-".join(
            f"{time_s:.3f}".rstrip("0").rstrip(".") + "s" for time_s in (self.start_s, self.end_s)
        )
        marks = [*["unconfirmed"] * self.is_unconfirmed, *["revealed"] * reveal]
        return "_".join([file_name(self.video.video_id, *filter(None, [self.name])), times, *marks]) + ".mp4"


@dataclass(frozen=True)
class Clip:
    video_id: str
    phase: str | None
    start_s: float
    end_s: float
    is_unconfirmed: bool
    frames: int
    file: str


@dataclass
class Clips:
    written: list[Clip] = field(default_factory=list)
    failed: dict[str, str] = field(default_factory=dict)
    """By video id."""


def phase_stretches(lake: Lake, videos: Sequence[Video], phase: str) -> list[Stretch]:
    """Each time that one of `videos` is in this phase, by the timeline that `phase_segments` gives it."""
    wanted = {(video.dataset, video.video_id): video for video in videos}
    rows = lake.sql("FROM phase_segments ORDER BY dataset, video_id, start_s").to_pylist()
    rows = [row for row in rows if (row["dataset"], row["video_id"]) in wanted]
    datasets = [d for d in lake.datasets() if d.dataset in {video.dataset for video in videos}]
    known = list(dict.fromkeys([*(name for d in datasets for name in d.phases), *(r["phase"] for r in rows)]))
    if not (names := [phase] if phase in known else [name for name in known if fold(name) == fold(phase)]):
        raise UsageError(f"There is no phase {phase!r} (phases: {', '.join(known) or 'none'})")
    stretches: list[Stretch] = []
    for row in (row for row in rows if row["phase"] in names):
        video = wanted[row["dataset"], row["video_id"]]
        new = Stretch(video, row["start_s"], row["end_s"], row["phase"], row["source"] != "labels")
        if stretches and (old := stretches[-1]).video is video and old.end_s + ROUNDING_S >= new.start_s:
            stretches[-1] = replace(
                old, end_s=new.end_s, is_unconfirmed=old.is_unconfirmed or new.is_unconfirmed
            )
        else:
            stretches.append(new)
    return stretches


def queried_stretches(
    lake: Lake, videos: Sequence[Video], query: str, phase: str | None = None
) -> list[Stretch]:
    """A query gives `video_id`, `start_s` and `end_s`. With `phase`, it only chooses among `videos`."""
    result = lake.sql(query)
    needed = ["video_id"] if phase else ["video_id", "start_s", "end_s"]
    if lacking := [name for name in needed if name not in result.column_names]:
        advice = "" if phase else ". To take one phase of the videos that it names, add the option `phase`"
        raise UsageError(f"The query gives no column {' or '.join(lacking)}{advice}")
    if not all(any(is_a(result[name].type) for is_a in _SECONDS_TYPES) for name in needed[1:]):
        raise UsageError("The query's start_s and end_s must be numbers of seconds")
    used = [name for name in ("dataset", *needed, "phase", "tool", "source") if name in result.column_names]
    ordered = sorted(videos, key=lambda video: video.video_id)
    by_id = {video_id: list(same) for video_id, same in groupby(ordered, lambda video: video.video_id)}
    chosen, known = [], {video.video_id for video in lake.videos(status=None)}
    for row in result.select(used).to_pylist():
        found = [v for v in by_id.get(row["video_id"], ()) if row.get("dataset", v.dataset) == v.dataset]
        if row["video_id"] not in known:
            raise UsageError(f"The query gives {row['video_id']!r}, which is not the id of a video")
        if len(found) > 1:
            raise UsageError(f"{row['video_id']!r} is in several datasets: let the query give `dataset` too")
        chosen += [(video, row) for video in found]
    if phase:
        return phase_stretches(lake, [video for video, _ in chosen], phase) if chosen else []
    stretches = {}
    for video, row in chosen:
        start_s, end_s = (float("nan" if row[name] is None else row[name]) for name in needed[1:])
        if not (isfinite(start_s) and start_s < end_s):
            raise UsageError(f"The query gives {video.video_id} a stretch from {start_s:g} to {end_s:g} s")
        name, is_unconfirmed = row.get("phase") or row.get("tool"), row.get("source", "labels") != "labels"
        stretches[video.key, start_s, end_s, str(name)] = Stretch(
            video, start_s, end_s, name and str(name), is_unconfirmed
        )
    return list(stretches.values())


def with_margin(stretch: Stretch, margin_s: float) -> Stretch:
    """Within its video."""
    end_s = min(stretch.end_s + margin_s, stretch.video.duration_s or 0)
    return replace(stretch, start_s=max(0.0, stretch.start_s - margin_s), end_s=end_s)


def write_clips(
    lake: Lake,
    stretches: Collection[Stretch],
    folder: Location,
    *,
    source: Location | None = None,
    reveal: bool = False,
    on_progress: Callable[[float], None] = lambda _: None,
) -> Clips:
    """An MP4 for each stretch. `source` holds the videos that the lake cannot find by itself.

    One video's failure does not stop the others. `on_progress` is told the seconds that are done.
    """
    clips, sources, done_s, taken = Clips(), Sources(source), 0.0, set[str]()
    ordered = sorted(stretches, key=lambda s: (s.video.dataset, s.video.video_id, s.start_s))
    for video, group in groupby(ordered, lambda stretch: stretch.video):
        try:
            files = sources.files(video)
            hiding = hiding_for(lake, video.dataset, video.video_id, reveal=reveal)
            log_download(lake, "clips", [(video.dataset, video.video_id)], revealed=reveal)
            for stretch in group:
                # Two ids can differ only in what a file's name cannot hold.
                if (name := stretch.file_name(reveal)).casefold() in taken:
                    name = f"{video.key[:8]}_{name}"
                taken.add(name.casefold())
                cut = cut_clip(files, stretch.start_s, stretch.end_s, folder / name, shown=hiding.rgb)
                where = video.video_id, stretch.name, stretch.start_s, stretch.end_s
                clips.written.append(Clip(*where, stretch.is_unconfirmed, cut.frames, str(folder / name)))
                on_progress(done_s := done_s + stretch.end_s - stretch.start_s)
        except UsageError:
            raise
        except SurglakeError as error:
            clips.failed[video.video_id] = str(error)
    return clips

"""Blanking stored frames for good: record what goes, write the frames again, and delete the old ones.

A rerun finishes a redaction that broke off.
"""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image

from surglake.lake import Lake
from surglake.lake.access_log import log_access
from surglake.lake.hiding import hiding_for, judged_stretches
from surglake.lake.layout import PATCHES
from surglake.lake.patches import drop_stale_patches
from surglake.lake.redactions import add_redaction, read_redactions, redacted_fingerprint, redacted_jpegs
from surglake.lake.reports import delete_reports, report_folder
from surglake.lake.rows import Row
from surglake.lake.samples import Columns, Stored
from surglake.run_lengths import Runs
from surglake.upkeep.pins import traceable_models
from surglake.upkeep.subject import Subject, VideoName, past_rows
from surglake.video.hiding import Hiding, widened
from surglake_schemas.errors import UsageError
from surglake_schemas.records import Video, video_key
from surglake_schemas.tables import (
    FRAMES,
    GROUND_TRUTH,
    IMPORTED,
    PREDICTIONS,
    REDACTIONS,
    TABLES,
    VIDEOS,
    SampleTable,
)

_FRAMES_PER_READ = 64
_SHORTEST_STEP_S = 1e-3
_FROM_PIXELS = [t for t in TABLES.values() if isinstance(t, SampleTable) and t not in (FRAMES, PREDICTIONS)]
"""What a network has made of a frame may still show what was in it."""


@dataclass(frozen=True)
class Plan:
    video: Video
    blanked: Hiding
    """Beyond what earlier redactions took."""
    whole_frames: int
    """How many more frames will be all black."""
    surround_share: float
    """Of the other frames' area, how much will be."""
    is_unjudged: bool
    """No model's verdicts went into it."""

    @property
    def is_new(self) -> bool:
        return bool(self.blanked.stretches or self.blanked.rectangles or self.blanked.surround)


@dataclass(frozen=True)
class Redacted:
    videos: list[VideoName]
    """Those that were asked for, and the same files under other ids."""
    files_deleted: int
    reports_deleted: int
    models_with_lost_pins: list[str]
    not_redacted: list[VideoName]
    """They share some of the files, as a surgery does with its parts, so the times do not carry over."""
    models: list[str]
    """The versions that have learnt from these videos. They stay as they are."""


def wanted_hiding(lake: Lake, video: Video, given: Hiding) -> Hiding:
    """With `given.surround`, all that the page hides; and in any case `given`'s stretches and rectangles."""
    found = hiding_for(lake, video.dataset, video.video_id, reveal=not given.surround)
    return replace(found + given, by_colour=given.surround and given.by_colour)


def plan_redaction(lake: Lake, video: Video, given: Hiding) -> Plan:
    """It reads every frame, and changes nothing."""
    wanted, earlier = (
        wanted_hiding(lake, video, given),
        hiding_for(lake, video.dataset, video.video_id, reveal=True),
    )
    wanted = replace(wanted, surround=wanted.surround and not earlier.surround)
    times_s, shares = [], []
    for batch in stored_frames(lake, video).batches(["time_s", "jpeg"], _FRAMES_PER_READ):
        for time_s, jpeg in zip(*batch.to_pydict().values(), strict=True):
            times_s.append(time_s)
            shares.append(np.asarray(wanted.mask(Image.open(io.BytesIO(jpeg)), time_s)).mean())
    seen = np.array(shares)
    is_new = (seen == 0) & ~np.array([earlier.covers(time_s) for time_s in times_s])
    step_s = 1 / video.fps if video.fps else _SHORTEST_STEP_S
    starts, ends, is_blanked = Runs.of(is_new)
    runs = [
        (times_s[a], times_s[b - 1] + step_s)
        for a, b in zip(starts[is_blanked], ends[is_blanked], strict=True)
    ]
    # A stretch that falls between two samples blanks nothing now, but would at a higher rate.
    stretches = {*widened(runs, step_s), *(s for s in given.stretches if s not in earlier.stretches)}
    blanked = Hiding(
        tuple(sorted((float(start_s), float(end_s)) for start_s, end_s in stretches)),
        given.surround and not earlier.surround,
        False,
        tuple(rectangle for rectangle in given.rectangles if rectangle not in earlier.rectangles),
    )
    share = 1 - seen[seen > 0].mean() if seen.any() else 0.0
    is_unjudged = wanted.surround and judged_stretches(lake, video.dataset, video.video_id) is None
    return Plan(video, blanked, int(is_new.sum()), float(share), is_unjudged)


def stored_frames(lake: Lake, video: Video) -> Stored:
    """Fresh or not, since a redaction that broke off leaves them ahead of their video's row."""
    if (frames := lake.samples.index(FRAMES, video.dataset).get(video.video_id)) is None:
        raise UsageError(f"The lake has no frames of {video.video_id}")
    return frames


def redact(lake: Lake, plans: Sequence[Plan]) -> Redacted:
    traceable, hashes = traceable_models(lake), {plan.video.content_hash for plan in plans}
    for plan in plans:
        if plan.is_new:
            add_redaction(lake, plan.video.content_hash or "", plan.blanked)
    redactions, filmed = read_redactions(lake), [video for video in lake.videos() if video.max_short_side_px]
    videos = [video for video in filmed if video.content_hash in hashes & redactions.keys()]
    names = [(video.dataset, video.video_id) for video in videos]
    if names:
        log_access(lake, "redacted", videos=names)
    for video in videos:
        _write_again(lake, video, redactions[video.content_hash or ""])
    ever = [name for name, rows in past_rows(lake).items() if any(row.content_hash in hashes for row in rows)]
    deleted = _delete_superseded(lake, ever if names else [])
    datasets = {video.dataset for video in videos}
    reports = sum(delete_reports(lake.root, dataset) for dataset in datasets)
    drop_stale_patches(lake)
    if not lake.root.is_local:
        for folder in (lake.root / PATCHES, *(report_folder(lake.root, dataset) for dataset in datasets)):
            folder.bucket.delete_old_versions(folder.prefix)
    still_traceable = set(traceable_models(lake))
    relatives = [v for v in filmed if v.content_hash not in hashes and any(map(v.shares_files_with, videos))]
    lost = [model for model in traceable if model not in still_traceable]
    models = Subject(names, [video.content_hash or "" for video in videos], [], []).models(lake)
    return Redacted(names, deleted, reports, lost, [(v.dataset, v.video_id) for v in relatives], models)


def forget_redactions(lake: Lake, videos: Sequence[Video]) -> None:
    """The frames stay as they are until the next ingest, which reads them whole from the files."""
    hashes = {video.content_hash for video in videos}
    log_access(
        lake, "changed", videos=[(video.dataset, video.video_id) for video in videos], item="redactions"
    )
    unread = {"redactions": None, "label_hash": None}
    lake.rows.update(VIDEOS, lambda row: {**row, **unread} if row["content_hash"] in hashes else row)
    lake.rows.delete(REDACTIONS, ["content_hash"], [(digest,) for digest in hashes])


def _write_again(lake: Lake, video: Video, redactions: Sequence[Hiding]) -> None:
    if not (due := redactions[video.redactions or 0 :]):
        return
    frames, made_from = stored_frames(lake, video), redacted_fingerprint(video.fingerprint or "", due)

    def blanked() -> Iterator[Columns]:
        for batch in frames.batches(["frame_index", "time_s", "jpeg"], _FRAMES_PER_READ):
            rows = batch.to_pydict()
            yield rows | {
                "jpeg": redacted_jpegs(rows["jpeg"], rows["time_s"], due, video.sampling.jpeg_quality)
            }

    if frames.fingerprint != made_from and (
        file := replace(frames.slot, fingerprint=made_from).write(blanked())
    ):
        lake.samples.commit(FRAMES, [file])
    for table in _FROM_PIXELS:
        slots = (stored.slot for stored in lake.samples.all(table))
        for slot in (s for s in slots if (s.dataset, s.video_id) == (video.dataset, video.video_id)):
            if slot.maker not in (GROUND_TRUTH, IMPORTED):
                lake.samples.remove(table, video.dataset, [video.video_id], slot.maker)

    def done(row: Row) -> Row:
        is_it = all(row[name] == getattr(video, name) for name in ("dataset", "video_id", "fingerprint"))
        return {**row, "fingerprint": made_from, "redactions": len(redactions)} if is_it else row

    lake.rows.update(VIDEOS, done)


def _delete_superseded(lake: Lake, videos: Sequence[VideoName]) -> int:
    """No such file holds two videos, so all in a video's folder goes that the table does not list now."""
    deleted = 0
    for table in (FRAMES, *_FROM_PIXELS):
        folders = [lake.root / table.name / video_key(*video) for video in videos]
        found = [file.location for folder in folders for file in folder.walk()]
        current = {lake.root / table.name / file.path for file in lake.log(table).files()}
        for location in set(found) - current:
            location.delete()
            deleted += 1
        for folder in (folder for folder in folders if not folder.is_local):
            folder.bucket.abort_uploads(folder.prefix)
            folder.bucket.delete_old_versions(folder.prefix)
    return deleted

"""Other content under a stored video's id: a new version of that video, or another patient's?"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np

from surglake.ingestion.examination import VideoPlan
from surglake.ingestion.holdings import Holdings
from surglake.ingestion.origins import Origins, is_gone
from surglake.ingestion.tasks import ONE_VIDEOS_ERRORS, WriteTask
from surglake.lake.samples import Stored
from surglake.readers.records import Recording
from surglake.scheduling import Mapper, map_in_batches
from surglake.video.signature import are_alike, moments_s, sign
from surglake_schemas.records import Video, patient_key
from surglake_schemas.tables import FRAMES


@dataclass(frozen=True)
class Doubt:
    why: str
    footage_settles: bool = True
    """The doubt is gone if the two files show the same footage."""


def check_replacements(
    plans: Mapping[str, VideoPlan],
    recordings: Mapping[str, Recording],
    holdings: Holdings,
    origins: Origins,
    requested: Collection[str],
    mapper: Mapper,
) -> dict[str, str]:
    """What is stored gives way only to a new version of itself, or on request. Returns why others may not."""
    refusals, doubts, comparisons = {}, {}, []
    for video_id, plan in plans.items():
        row, recording = holdings.videos.get(video_id), recordings[video_id]
        if row is None or row.content_hash == plan.video.content_hash:
            continue
        held = holdings.samples[video_id]
        had_pixels = FRAMES in held or (row.status == "ready" and row.max_short_side_px)
        has_pixels = recording.videos or recording.stills
        if had_pixels and not has_pixels:
            refusals[video_id] = f"its video failed to load, and must be mended first: {row.error}"
        elif had_pixels or (held and not has_pixels):
            is_ready = plan.video.status == "ready"
            keeps_labels = is_ready and holdings.would_keep_labels(video_id, plan.labels_left)
            doubt = _doubt_about(row, plan.video, origins, keeps_labels)
            is_unreadable = row.status == "ready" and not plan.video.hashes
            if not is_ready and (doubt or is_unreadable):  # The lake may now have the only whole copy.
                refusals[video_id] = plan.video.error or ""
            elif doubt:
                doubts[video_id] = doubt
                tasks = [task for task in plan.tasks if task.slot.table is FRAMES]
                if FRAMES in held and tasks and (doubt.footage_settles or video_id in requested):
                    comparisons.append(
                        FrameComparison(video_id, held[FRAMES], tasks, plan.video.duration_s or 0)
                    )
    for video_id, is_same in map_in_batches(mapper, same_footage, comparisons):
        if is_same:
            del doubts[video_id]
    for video_id, doubt in doubts.items():
        plan, recording = plans[video_id], recordings[video_id]
        if video_id in requested:
            plan.is_another_surgery, plan.labels_left = True, frozenset()
            plan.video = replace(plan.video, patient=recording.patient, metadata=recording.metadata)
        else:
            refusals[video_id] = _refusal(video_id, doubt)
    return refusals


def _doubt_about(row: Video, new: Video, origins: Origins, keeps_labels: bool) -> Doubt | None:
    """None if `new` may take the place of `row` whatever it shows."""
    if not origins.is_from_here(row):
        return Doubt(f"from {row.source or 'another folder'}", footage_settles=is_gone(row))
    if row.patient and new.patient and patient_key(row.patient) != patient_key(new.patient):
        return Doubt("of another patient")
    if row.source is None and origins.was_refilled(row):
        return Doubt("from the files that this folder held before")
    if keeps_labels:
        return Doubt("with labels that these files do not replace")
    return None


def _refusal(video_id: str, doubt: Doubt) -> str:
    return (
        f"the dataset already has another video with this id, {doubt.why}. Give this one a new id in "
        f"videos.csv or choose another dataset; or, to drop the stored one, pass "
        f"the option `replace={video_id}`"
    )


@dataclass(frozen=True)
class FrameComparison:
    """Stored frames against those that `tasks` would make. Picklable, since it decodes the video."""

    video_id: str
    stored: Stored
    tasks: list[WriteTask]
    duration_s: float

    @property
    def cost_s(self) -> float:
        return sum(task.cost_s for task in self.tasks)


def same_footage(comparison: FrameComparison) -> tuple[str, bool]:
    """Over the stretch that both have, so that a file that has grown or been tagged is the same."""
    try:
        times_s = comparison.stored.read(["time_s"])["time_s"].to_numpy()
        moments = np.array(moments_s(min(comparison.duration_s, times_s[-1] + 1e-3))) + 1e-6
        old = comparison.stored.take("jpeg", (np.searchsorted(times_s, moments) - 1).clip(0).tolist())
        new = [b""] * len(moments)
        for rows in (rows for task in comparison.tasks for rows in task.rows(lambda _: None)):
            for time_s, jpeg in zip(rows["time_s"], rows["jpeg"], strict=True):
                first = np.searchsorted(moments, time_s)
                new[first:] = [jpeg] * (len(moments) - first)
        return comparison.video_id, old == new or are_alike(sign(old), sign(new))
    except ONE_VIDEOS_ERRORS:
        return comparison.video_id, False

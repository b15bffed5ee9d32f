"""Other content under a stored video's id: a new version of that video, or another patient's?"""

from dataclasses import dataclass

import numpy as np

from surglake.ingestion.origins import Origins, is_gone
from surglake.ingestion.tasks import ONE_VIDEOS_ERRORS, Task
from surglake.lake.samples import Stored
from surglake.video.signature import are_alike, moments_s, sign
from surglake_schemas.records import Video, patient_key


@dataclass(frozen=True)
class Doubt:
    why: str
    footage_settles: bool = True
    """The doubt is gone if the two files show the same footage."""


def doubt_about(row: Video, new: Video, origins: Origins, keeps_labels: bool) -> Doubt | None:
    """None if `new` may take the place of `row` whatever it shows."""
    if not origins.covers(row) and not origins.has_moved_here(row):
        return Doubt(f"from {row.source or 'another folder'}", footage_settles=is_gone(row))
    if row.patient and new.patient and patient_key(row.patient) != patient_key(new.patient):
        return Doubt("of another patient")
    if row.source is None and origins.was_refilled(row):
        return Doubt("from the files that this folder held before")
    if keeps_labels:
        return Doubt("with labels that these files do not replace")
    return None


def refusal(video_id: str, doubt: Doubt) -> str:
    return (
        f"the dataset already has another video with this id, {doubt.why}. Give this one a new id in "
        f"videos.csv or choose another --dataset; or, to drop the stored one, pass --replace {video_id}"
    )


@dataclass(frozen=True)
class Comparison:
    """Stored frames against those that `tasks` would make. Picklable, since it decodes the video."""

    video_id: str
    stored: Stored
    tasks: list[Task]
    duration_s: float

    @property
    def cost_s(self) -> float:
        return sum(task.cost_s for task in self.tasks)


def same_footage(comparison: Comparison) -> tuple[str, bool]:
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

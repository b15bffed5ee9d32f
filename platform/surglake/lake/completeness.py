"""Whether a video's labels or predictions describe the whole surgery. Only those give durations."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

from surglake.lake.samples import Stored
from surglake.lake.served import recording_folder
from surglake_schemas.records import Interval, Video

if TYPE_CHECKING:
    from surglake.lake import Lake

Completeness = Literal["whole", "partial", "unfinished"]
"""Labels that a person began on the page, and has not taken through the video, are `unfinished`."""


class Gaps(NamedTuple):
    """The shares of a video that have no label."""

    before: float
    between: float
    after: float

    @classmethod
    def of(cls, phases: Sequence[Interval], duration_s: float | None) -> "Gaps":
        start_s, end_s = phases[0].start_s, phases[-1].end_s
        between_s = end_s - start_s - sum(interval.end_s - interval.start_s for interval in phases)
        length_s = max(duration_s or 0, end_s)
        return cls(start_s / length_s, between_s / length_s, 1 - end_s / length_s)

    def are_within(self, limits: "Gaps") -> bool:
        return all(share <= limit + 1e-9 for share, limit in zip(self, limits, strict=True))


FILE_GAPS = Gaps(1 / 4, 2 / 3, 1 / 4)
"""Published labels start as late as a fifth of the way in, and some leave out the idle time between steps."""
_PAGE_GAPS = Gaps(0.05, 0.05, 0.05)


def label_completeness(lake: "Lake", dataset: str) -> dict[str, Completeness]:
    """By id, for each video with phase labels. A person may leave the gaps that the dataset's files do."""
    durations_s = {video.video_id: video.duration_s for video in lake.videos(dataset)}
    current, in_files = (
        {
            v: Gaps.of(found.phases, durations_s[v])
            for v, found in labels.items()
            if found.phases and v in durations_s
        }
        for labels in (lake.labels.read(dataset), lake.labels.from_files(dataset))
    )
    usual = [gaps for gaps in in_files.values() if gaps.are_within(FILE_GAPS)]
    limits = Gaps(*map(max, zip(_PAGE_GAPS, *usual, strict=True)))
    return {
        video_id: "whole" if gaps.are_within(limits) else "partial" if video_id in in_files else "unfinished"
        for video_id, gaps in current.items()
    }


def prediction_is_partial(lake: "Lake", video: Video, predictions: Stored) -> bool:
    is_running = video.is_recording and recording_folder(lake.root, video.video_id).exists()
    return is_running or len(predictions) < video.frame_count

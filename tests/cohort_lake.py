"""A dataset `d` of many cases, whose timelines a test dictates."""

from dataclasses import replace
from itertools import accumulate

from surglake_schemas.records import Interval, Labels, Video
from tests.scored_lake import add_videos

PHASES = ["Open", "Work", "Close"]


def timeline(*seconds, phases=PHASES):
    ends_s = list(accumulate(map(float, seconds)))
    return tuple(map(Interval, [0.0, *ends_s], ends_s, phases))


def add_cohort(lake, timelines, length=60, phases=PHASES):
    """With a `length` of 0, a video has no frames and ends with its labels. Surgeons A and B take turns."""
    add_videos(
        lake, dict.fromkeys(timelines if length else (), "train"), phases=phases, truth=(), length=length
    )
    lake.labels.ingest(
        "d", {video_id: Labels(tuple(found)) for video_id, found in timelines.items() if found}
    )
    if not length:
        video = Video("d", "", fps=1.0)
        lake.save_videos(
            [
                replace(video, video_id=v, duration_s=found[-1].end_s, metadata={"surgeon": "AB"[n % 2]})
                for n, (v, found) in enumerate(timelines.items())
            ]
        )

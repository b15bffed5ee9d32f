"""Opening the lake for a command that makes no sense without one."""

from collections.abc import Sequence
from difflib import get_close_matches

from surglake.lake import Lake
from surglake_schemas.errors import SurglakeError, UsageError
from surglake_schemas.records import Video


def existing_lake(uri: str) -> Lake:
    lake = Lake(uri)
    if not lake.root.exists():
        raise UsageError(
            f"There is no lake at {lake.root}: check --lake, or make one with `surglake ingest PATH`"
        )
    return lake


def named_videos(lake: Lake, video_ids: Sequence[str], dataset: str | None) -> list[Video]:
    """`dataset` is needed only for an id that several have."""
    everything, videos = lake.videos(dataset, status=None), []
    for video_id in dict.fromkeys(video_ids):
        found = [video for video in everything if video.video_id == video_id]
        if not found:
            close = get_close_matches(video_id, {video.video_id for video in everything}, 1)
            advice = f". Did you mean {close[0]!r}?" if close else ""
            raise UsageError(f"{repr(dataset) if dataset else 'The lake'} has no video {video_id!r}{advice}")
        if len(found) > 1:
            raise UsageError(f"Give --dataset: {video_id!r} is in {', '.join(v.dataset for v in found)}")
        if found[0].status != "ready":
            raise SurglakeError(f"{video_id} could not be loaded: {found[0].error}")
        videos += found
    return videos

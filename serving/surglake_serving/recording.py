"""A stream's predictions, kept in the lake. Its frames never are."""

from datetime import UTC, datetime

import numpy as np

from surglake.lake import Lake
from surglake.timeline import Timeline
from surglake_schemas.http import LIVE_DATASET
from surglake_schemas.records import Video, fingerprint
from surglake_schemas.tables import PREDICTIONS


def is_recorded(lake: Lake, video_id: str) -> bool:
    return any(video.video_id == video_id for video in lake.videos(LIVE_DATASET, status=None))


def record(lake: Lake, video_id: str, stream_id: str, timeline: Timeline) -> None:
    """All of the stream so far, in place of what was recorded of it before."""
    slot = lake.samples.slot(PREDICTIONS, LIVE_DATASET, video_id, fingerprint(stream_id), timeline.model)
    columns = {
        "frame_index": np.arange(len(timeline)),
        "time_s": timeline.times_s,
        "phase": timeline.names,
        "confidence": timeline.confidence,
        "probabilities": timeline.probabilities,
    }
    if file := slot.write([columns]):
        lake.samples.commit(PREDICTIONS, [file])
        video = Video(
            LIVE_DATASET,
            video_id,
            duration_s=len(timeline) / timeline.fps,
            frame_count=len(timeline),
            fps=timeline.fps,
            source="stream",
            ingested_at=datetime.now(UTC),
        )
        lake.save_videos([video])

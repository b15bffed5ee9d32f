"""A model's `remaining_s` in the `predictions` table, against the ends of whole operations."""

from collections.abc import Mapping

import numpy as np

from surglake.bundle import Bundle
from surglake.evaluation.remaining import score_remaining
from surglake.lake import Lake
from surglake.lake.log_files import in_parallel
from surglake.lake.operations import whole_operations
from surglake.lake.samples import Stored
from surglake.timeline import covered_by
from surglake_schemas.outputs import REMAINING
from surglake_schemas.records import Interval, Labels, Video


def score_remaining_times(
    lake: Lake, model: Bundle, dataset: str, stored: Mapping[str, Stored]
) -> dict[str, dict[str, float | None]]:
    """For each video of `stored` that is a whole operation. The clock knows the model's own operations."""
    if not model.manifest.network.get("remaining"):
        return {}
    operations = {name: _operations(lake, name) for name in {dataset, *model.manifest.datasets}}
    durations_s = [
        span.end_s - span.start_s
        for found in operations.values()
        for video, span in found.values()
        if video.key in model.manifest.trained_on
    ]

    def scores(video_id: str) -> dict[str, float | None]:
        rows, (_, span) = stored[video_id].read(["time_s", *REMAINING]), operations[dataset][video_id]
        times_s = rows["time_s"].to_numpy()
        during = covered_by([span], times_s)
        said_s = np.stack([rows[name].to_numpy() for name in REMAINING], axis=1)
        duration_s = span.end_s - span.start_s
        return score_remaining(times_s[during] - span.start_s, duration_s, said_s[during], durations_s)

    videos = [video_id for video_id in stored if video_id in operations[dataset]]
    return dict(zip(videos, in_parallel(scores, videos), strict=True))


def _operations(lake: Lake, dataset: str) -> dict[str, tuple[Video, Interval]]:
    videos, labels = lake.videos(dataset), lake.labels.read(dataset)
    spans = whole_operations((video, labels.get(video.video_id, Labels())) for video in videos)
    return {video.video_id: (video, spans[video.key]) for video in videos if video.key in spans}

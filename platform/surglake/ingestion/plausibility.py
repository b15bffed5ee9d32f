"""Faults that show only when a source's videos are seen side by side."""

from collections.abc import Mapping

from surglake.ingestion.examination import VideoPlan
from surglake.readers.fit import Length, doubts
from surglake.readers.records import Recording
from surglake_schemas.settings.ingest import IngestSettings


def misfits(
    plans: Mapping[str, VideoPlan], recordings: Mapping[str, Recording], settings: IngestSettings
) -> dict[str, str]:
    """By video id: why its labels may mean something else than they were read as.

    Unchanged and failed videos count like the others, so that every run reaches the same verdict.
    """
    lengths = {
        video_id: Length(plan.video.duration_s, plan.video.native_fps)
        for video_id, plan in plans.items()
        if plan.video.duration_s and (plan.adds_to_stored or recordings[video_id].content)
    }
    found = doubts(recordings, lengths, settings)
    return {video_id: why for video_id, why in found.items() if plans[video_id].video.status == "ready"}

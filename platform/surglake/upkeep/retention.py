"""Recordings of streams that have been kept for long enough."""

from datetime import UTC, datetime, timedelta

from surglake.lake import Lake
from surglake.upkeep.erasure import Erasure, erase
from surglake.upkeep.subject import Subject
from surglake_schemas.http import LIVE_DATASET


def old_recordings(lake: Lake, keep_days: float) -> Subject:
    """Those whose last answer was stored longer ago than that."""
    now = datetime.now(UTC)
    old = [
        video
        for video in lake.videos(LIVE_DATASET, status=None)
        if video.is_recording and video.ingested_at and (now - video.ingested_at) / timedelta(1) > keep_days
    ]
    hashes = sorted(digest for video in old for digest in video.hashes)
    return Subject([(video.dataset, video.video_id) for video in old], hashes, [], [])


def expire_recordings(lake: Lake, keep_days: float) -> Erasure | None:
    """They are erased, since a removal would leave them in old versions."""
    subject = old_recordings(lake, keep_days)
    reason = f"Recordings are kept for {keep_days:g} days"
    return erase(lake, subject, operator="retention", reason=reason) if subject.videos else None

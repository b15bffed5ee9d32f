"""A recorded stream in the lake: its predictions, and while it runs, all that the next server needs.

Its frames are never kept.
"""

import json
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime

import numpy as np

from surglake.lake import Lake
from surglake.lake.predictions import prediction_columns
from surglake.lake.served import RECORDING_NOTE, check_mounted, delete_recording, recording_note
from surglake.storage import File, Location
from surglake.timeline import Timeline
from surglake_schemas.errors import ErasedError
from surglake_schemas.http import LIVE_DATASET
from surglake_schemas.manifest import Manifest
from surglake_schemas.records import Video
from surglake_schemas.tables import PREDICTIONS
from surglake_serving.streams.live_stream import LiveStream, Packed


class RecordingGone(Exception):
    """It was erased, or another server has ended it."""


class RecordingMoved(Exception):
    """Another server has saved it since this one did."""


class SavedStream:
    """A note with the stream's id, which marks the recording as running; its state; its answers, in pages."""

    def __init__(self, folder: Location) -> None:
        self._folder, self._note, self._head = folder, folder / RECORDING_NOTE, folder / "state"
        self._last_seen: File | None = None
        """The state's file as this server read or wrote it; None if that is not known."""
        self.history_bytes = 0

    def stream_id(self) -> str | None:
        return recording_note(self._folder).get("id")

    def read(self, manifests: Mapping[str, Manifest]) -> LiveStream | None:
        if (stream_id := self.stream_id()) is None:
            return None
        self._last_seen = self._head.stat()
        stream = LiveStream.unpack(
            stream_id, self._head.read_bytes(), lambda page: self._page(page).read_bytes(), manifests
        )
        if stream is None:
            raise ValueError("its model has been removed")
        stream.is_restored, stream.is_announced, self.history_bytes = True, True, len(stream.history)
        return stream

    def check(self) -> None:
        """Raises unless the recording is still this server's."""
        if self._last_seen is not None:
            with suppress(FileNotFoundError):
                if self._head.stat() == self._last_seen:
                    return
            self._check_note()
            raise RecordingMoved

    def write(self, packed: Packed, note: dict[str, str] | None) -> None:
        """`note` is given if it is new, or has changed."""
        self.check()
        if note is None and self._last_seen is None:
            self._check_note()
        self._last_seen = None  # A write that seems to fail may have happened.
        with suppress(FileNotFoundError):  # The folder is being erased, which the note's absence then shows.
            for page, content in packed.pages.items():
                self._page(page).write_bytes(content)
            self._head.write_bytes(packed.head)
            if note is not None:
                self._note.write_bytes(json.dumps(note).encode())
            self._last_seen, self.history_bytes = self._head.stat(), packed.history_bytes
        self._check_note()  # After writing, so that a write cannot outlive an erasure.

    def delete(self) -> None:
        delete_recording(self._folder)

    def _check_note(self) -> None:
        if not self._note.exists():
            check_mounted(self._folder.parent.parent)
            raise RecordingGone

    def _page(self, page: int) -> Location:
        return self._folder / f"answers-{page}"


def is_recorded(lake: Lake, video_id: str) -> bool:
    check_mounted(lake.root)
    return any(video.video_id == video_id for video in lake.videos(LIVE_DATASET, status=None))


def record(
    lake: Lake, video_id: str, digest: str, timeline: Timeline, has_ended: bool, patient: str | None = None
) -> None:
    """Add the samples that `predictions` lacks. At the end, one file takes the place of those pieces."""
    slot = lake.samples.slot(PREDICTIONS, LIVE_DATASET, video_id, digest, timeline.model)
    stored = lake.samples.index(PREDICTIONS, LIVE_DATASET, timeline.model).get(video_id)
    can_add = stored is not None and stored.slot == slot and len(stored) <= len(timeline) and not has_ended
    kept = stored.files if stored is not None and can_add else ()
    new = np.arange(sum(file.rows for file in kept), len(timeline))
    if file := slot.write([prediction_columns(timeline[new], new)]):
        try:
            lake.samples.commit(PREDICTIONS, [*kept, file])
        except ErasedError:
            (lake.root / PREDICTIONS.name / file.path).delete()
            raise
    video = Video(
        LIVE_DATASET,
        video_id,
        patient=patient,
        duration_s=len(timeline) / timeline.fps,
        frame_count=len(timeline),
        fps=timeline.fps,
        source="stream",
        content_hash=digest,
        ingested_at=datetime.now(UTC),
    )
    lake.save_videos([video])

"""Keeps recorded streams in the lake, off the answers' path, and finds those that other servers left."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from typing import Any

from surglake.inference.stream_state import MAX_GAP_SAMPLES
from surglake.lake import Lake
from surglake.lake.served import recording_folder, running_recordings
from surglake.storage import Location
from surglake_schemas.errors import ErasedError
from surglake_schemas.http import QUIET_S, Refusal
from surglake_serving.shards import Shard
from surglake_serving.streams.live_stream import LiveStream
from surglake_serving.streams.open_streams import OpenStreams
from surglake_serving.streams.recording import RecordingGone, RecordingMoved, SavedStream, is_recorded, record

_SAVERS = 4
_ANOTHER_NAME = "record this surgery under another name, and use `room` for a name that repeats"
_log = logging.getLogger("surglake.serving")


@dataclass
class _Recording:
    """How much of one stream the lake has."""

    saved: SavedStream
    saved_frame_at: float | None = None
    recorded_bytes: int = 0
    is_failing: bool = False
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)


class Recorder:
    def __init__(self, lake: Lake, streams: OpenStreams, shard: Shard) -> None:
        self._lake, self._open, self._shard = lake, streams, shard
        self._recordings = {stream: self._new(stream.record_as) for stream in streams if stream.record_as}
        self._naming = asyncio.Lock()
        # Its own threads, so that a slow lake cannot hold up anything else.
        self._savers = ThreadPoolExecutor(_SAVERS)

    async def open(self, new: LiveStream) -> LiveStream:
        """Begin a recording, or hand `new`'s id to the running one of that name if its sender has stopped."""
        name = new.record_as
        assert name is not None
        async with self._naming:
            old = await self._running(name)
            if old is not None and old.is_restored and (wait_s := _quiet_s(old) - old.silent_s) > 0:
                await asyncio.sleep(wait_s)  # Long enough to see whether another server is saving it.
                old = await self._running(name)
            if old is None:
                await self._begin(name, new)
                return new
            async with old.turn, self._recordings[old].turn:
                _check_successor(name, old, new)
                self._open.remove(old)
                old.id, old.room, old.active_at = new.id, new.room or old.room, time.monotonic()
                old.has_new_sender, old.is_announced, old.is_restored = True, False, False
                self._open.keep(old)
            await self._try_saving(old)
            return old

    async def restore(self, stream_id: str | None = None) -> None:
        """Open the running recording that has this stream id, or all that are this owner's."""
        running = await asyncio.to_thread(running_recordings, self._lake.root)
        ours = {recording_folder(self._lake.root, s.record_as) for s in self._recordings if s.record_as}
        for folder in running - ours:
            found = await asyncio.to_thread(SavedStream(folder).stream_id)
            if found is not None and stream_id in (None, found) and self._shard.owns(found):
                await self._restore(folder)

    async def save_all(self) -> None:
        await asyncio.gather(*map(self._try_saving, list(self._recordings)))

    async def record_all(self) -> None:
        await self.save_all()
        for stream in list(self._recordings):
            with self.logged(stream):
                await self.record(stream, has_ended=False)

    async def record(self, stream: LiveStream, has_ended: bool) -> None:
        """Put its answers in `predictions`. The state is saved first, so that they are never ahead of it."""
        async with self._held(stream) as recording:
            if recording is not None:
                timeline, size = stream.timeline(), len(stream.history)
                await self._save(stream, recording)
                if size > (0 if has_ended else recording.recorded_bytes):
                    assert stream.record_as is not None
                    await asyncio.to_thread(
                        record,
                        self._lake,
                        stream.record_as,
                        stream.digest,
                        timeline,
                        has_ended,
                        stream.patient,
                    )
                    recording.recorded_bytes = size
                if has_ended:
                    await asyncio.to_thread(recording.saved.delete)
                    del self._recordings[stream]

    @contextmanager
    def logged(self, stream: LiveStream) -> Iterator[None]:
        """A failure is said once, until the stream has been saved again."""
        try:
            yield
        except Exception as error:
            if (recording := self._recordings.get(stream)) is not None and not recording.is_failing:
                recording.is_failing = True
                _log.error("Cannot record stream %s yet: %s", stream.id, error)

    async def _begin(self, name: str, stream: LiveStream) -> None:
        if await asyncio.to_thread(is_recorded, self._lake, name):
            raise Refusal(409, f"The recording {name!r} has ended, and is kept as it is: {_ANOTHER_NAME}")
        recording = self._new(name)
        try:
            await self._save(stream, recording)
        except RecordingGone:
            await asyncio.to_thread(recording.saved.delete)
            raise Refusal(503, f"{name!r} is being erased: try again") from None
        self._recordings[stream] = recording
        self._open.keep(stream)

    async def _running(self, name: str) -> LiveStream | None:
        if (stream := self._open.recorded_as(name)) is not None:
            await self._save_now(stream)  # It may have been erased, or have moved.
        if self._open.recorded_as(name) is None:
            await self._restore(recording_folder(self._lake.root, name))
        return self._open.recorded_as(name)

    async def _restore(self, folder: Location) -> None:
        saved, bundles = SavedStream(folder), await asyncio.to_thread(self._lake.models.all)
        try:
            stream = await asyncio.to_thread(saved.read, {bundle.id: bundle.manifest for bundle in bundles})
        except (FileNotFoundError, ValueError) as error:
            _log.error("The recording in %s cannot go on: %s", folder, error)
            return
        if stream is not None and self._open.recorded_as(stream.record_as) is None:
            self._recordings[stream] = _Recording(saved, stream.seen_at)
            self._open.keep(stream)

    async def _try_saving(self, stream: LiveStream) -> None:
        with self.logged(stream):
            await self._save_now(stream)

    async def _save_now(self, stream: LiveStream) -> None:
        async with self._held(stream) as recording:
            if recording is not None:
                await self._save(stream, recording)

    async def _save(self, stream: LiveStream, recording: _Recording) -> None:
        if stream.is_announced and recording.saved_frame_at == stream.seen_at:
            await self._in_saver(recording.saved.check)
            return
        seen_at, packed = stream.seen_at, stream.pack(recording.saved.history_bytes, with_picture=False)
        note = {"id": stream.id, "model": stream.manifest.id, "content_hash": stream.digest}
        note |= {"name": stream.record_as or "", "room": stream.room or "", "patient": stream.patient or ""}
        await self._in_saver(recording.saved.write, packed, None if stream.is_announced else note)
        recording.saved_frame_at, recording.is_failing, stream.is_announced = seen_at, False, True

    @asynccontextmanager
    async def _held(self, stream: LiveStream) -> AsyncIterator[_Recording | None]:
        """The stream's recording, if it has one, for one task at a time, which may find it lost."""
        if (recording := self._recordings.get(stream)) is None:
            yield None
            return
        async with recording.turn:
            try:
                yield self._recordings.get(stream)
            except RecordingMoved:
                del self._recordings[stream]
                self._open.remove(stream)
            except (RecordingGone, ErasedError):
                await asyncio.to_thread(recording.saved.delete)
                del self._recordings[stream]
                self._stop_recording(stream)

    def _stop_recording(self, stream: LiveStream) -> None:
        """A room that is sending goes on getting answers."""
        if stream.is_restored:
            self._open.remove(stream)
        else:
            _log.warning("The recording of stream %s was erased: no more of it is kept", stream.id)
            stream.record_as = stream.patient = None
            self._open.keep(stream)

    def _new(self, name: str) -> _Recording:
        return _Recording(SavedStream(recording_folder(self._lake.root, name)))

    async def _in_saver(self, job: Callable[..., Any], *arguments: Any) -> None:
        await asyncio.get_running_loop().run_in_executor(self._savers, job, *arguments)


def _quiet_s(stream: LiveStream) -> float:
    return QUIET_S + 1 / stream.manifest.sampling.fps


def _check_successor(name: str, old: LiveStream, new: LiveStream) -> None:
    """One recording must never hold two surgeries."""
    idle_s = old.silent_s if old.is_restored else time.monotonic() - old.active_at
    if idle_s < _quiet_s(old):
        advice = f"if its sender has just stopped, it can be carried on in {_quiet_s(old):g} s"
        raise Refusal(409, f"{name!r} is being recorded now: {advice}. Otherwise {_ANOTHER_NAME}")
    if old.source != new.source:
        problem = "was begun from another camera or file"
    elif old.patient != new.patient:
        problem = "was begun for another patient"
    elif old.manifest.name != new.manifest.name:
        problem = f"was begun with {old.manifest.id}"
    elif old.silent_s > MAX_GAP_SAMPLES / old.manifest.sampling.fps:
        problem = f"has had no frame for {old.silent_s / 60:.0f} minutes, which is too long to carry it on"
    else:
        return
    raise Refusal(409, f"{name!r} {problem}: {_ANOTHER_NAME}")

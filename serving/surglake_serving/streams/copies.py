"""Keeps an owner's keeper up to date, so that the next owner can go on from exactly where this one died.

A frame is sent to the keeper as it arrives, while the networks work on it. The state, which is several times
larger, follows a little later and takes the place of those frames. The next owner runs the rest again.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

from surglake_schemas.manifest import Manifest
from surglake_serving.streams.keeper import Arrival, Copy
from surglake_serving.streams.live_stream import LiveStream

Send = Callable[..., Awaitable[Any]]
"""(a method of `Keeper`, *arguments). Each call leaves at once, and they are carried out in order."""
STATE_AFTER_S = 2.5
_PATIENCE_S = 1.0
_log = logging.getLogger("surglake.serving")


@dataclass
class _Progress:
    history_bytes: int = 0
    timer: asyncio.TimerHandle | None = None
    """Set while the keeper has frames that its state lacks."""
    arriving: Arrival | None = None


class Copies:
    def __init__(self, find_keeper: Callable[[], Send], found: Mapping[str, Copy]) -> None:
        """`found` is what the keeper holds now. `find_keeper` starts a new one if it has died."""
        self._find_keeper, self._found = find_keeper, dict(found)
        self._send: Send | None = find_keeper()
        self._copied: dict[LiveStream, _Progress] = {}
        self._latest: asyncio.Future[Any] | None = None
        self._is_behind = False

    def take_over(self, manifests: Callable[[], Mapping[str, Manifest]]) -> Iterator[tuple[LiveStream, Copy]]:
        """The streams of the owner before, as their states were saved."""
        found, self._found = self._found, {}
        known = manifests() if found else {}
        for stream_id, copy in found.items():
            if stream := LiveStream.unpack(stream_id, copy.head, copy.pages.__getitem__, known):
                yield stream, copy

    def save(self, stream: LiveStream) -> None:
        progress = self._copied.setdefault(stream, _Progress())
        if progress.timer is not None:
            progress.timer.cancel()
        packed = stream.pack(progress.history_bytes, with_picture=True)
        self._tell("save", stream.id, packed.head, packed.pages, [*filter(None, [progress.arriving])])
        progress.history_bytes, progress.timer = packed.history_bytes, None

    def drop(self, stream: LiveStream) -> None:
        if (progress := self._copied.pop(stream, None)) and progress.timer is not None:
            progress.timer.cancel()
        self._keep_only_ours()

    @asynccontextmanager
    async def noting(self, stream: LiveStream, arrival: Arrival) -> AsyncIterator[None]:
        """Around the work on a frame, of which a stream has one at a time."""
        if stream not in self._copied:
            self.save(stream)
        progress = self._copied[stream]
        progress.arriving, noted = arrival, self._tell("note", stream.id, arrival)
        try:
            yield
        except BaseException:
            progress.arriving = None
            if stream in self._copied:  # A frame that failed must not count for the next owner either.
                self.save(stream)
                await self.delivered()
            raise
        progress.arriving = None
        if progress.timer is None and stream in self._copied:
            progress.timer = asyncio.get_running_loop().call_later(STATE_AFTER_S, self.save, stream)
        await self._wait_for(noted)

    async def delivered(self) -> None:
        """Return once the keeper has all that was sent."""
        await self._wait_for(self._latest)

    async def watch(self) -> None:
        """A sign of life for the keeper. If it has died, its successor is given everything."""
        if self._send is None:
            self._send, self._is_behind = self._find_keeper(), True
            for stream, progress in self._copied.items():
                progress.history_bytes = 0
                self.save(stream)
        self._keep_only_ours()

    def _keep_only_ours(self) -> None:
        self._tell("keep_only", {stream.id for stream in self._copied})

    async def _wait_for(self, sent: asyncio.Future[Any] | None) -> None:
        """Answers matter more than copies: nothing waits for a keeper that is starting, or stuck."""
        if sent is not None and not sent.done() and not self._is_behind:
            await asyncio.wait([sent], timeout=_PATIENCE_S)
            self._is_behind = not sent.done()

    def _tell(self, *call: Any) -> asyncio.Future[Any] | None:
        if (send := self._send) is None:
            return None

        def on_reply(reply: asyncio.Future[Any]) -> None:
            if reply.cancelled() or reply.exception() is None:
                self._is_behind = False
            elif self._send is send:
                _log.warning("The keeper of the streams' copies has failed: another takes its place")
                self._send = None

        self._latest = asyncio.ensure_future(send(*call))
        self._latest.add_done_callback(on_reply)
        return self._latest

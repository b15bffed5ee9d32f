"""The streams that are open, and on a cluster a copy of each that outlives this process."""

from collections.abc import Iterator
from contextlib import AbstractAsyncContextManager, nullcontext

from surglake.lake import Lake
from surglake_serving.streams.copies import Copies
from surglake_serving.streams.keeper import Arrival
from surglake_serving.streams.live_stream import LiveStream


class OpenStreams:
    def __init__(self, lake: Lake, copies: Copies | None) -> None:
        """Those that are in `copies` already are taken over."""
        self._copies = copies
        found = copies.take_over(lambda: {b.id: b.manifest for b in lake.models.all()}) if copies else ()
        self.unreplayed = {stream: copy.arrivals for stream, copy in found}
        """For each of those, the frames that the owner before took after it had last saved the state."""
        self._streams = {stream.id: stream for stream in self.unreplayed}

    def __iter__(self) -> Iterator[LiveStream]:
        return iter(list(self._streams.values()))

    def __len__(self) -> int:
        return len(self._streams)

    def __contains__(self, stream: LiveStream) -> bool:
        return self.get(stream.id) is stream

    def get(self, stream_id: str) -> LiveStream | None:
        return self._streams.get(stream_id)

    def recorded_as(self, name: str | None) -> LiveStream | None:
        return next((stream for stream in self if name is not None and stream.record_as == name), None)

    def keep(self, stream: LiveStream) -> None:
        """A new stream, or one that something other than a frame has changed."""
        if self._copies is not None and not stream.is_restored:
            self._copies.save(stream)
        self._streams[stream.id] = stream

    def noting(self, stream: LiveStream, arrival: Arrival) -> AbstractAsyncContextManager[None]:
        return nullcontext() if self._copies is None else self._copies.noting(stream, arrival)

    def remove(self, stream: LiveStream) -> None:
        if stream in self:
            if self._copies is not None:
                self._copies.drop(stream)
            del self._streams[stream.id]
            stream.wake_watchers()

    async def copied(self) -> None:
        """Return once every `keep` and `remove` would outlive this process."""
        if self._copies is not None:
            await self._copies.delivered()

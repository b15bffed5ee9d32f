"""The streams that are open, and on a cluster a copy of each that outlives this process."""

from collections.abc import Iterator, MutableMapping

from surglake.lake import Lake
from surglake_serving.streams.live_stream import LiveStream

Copies = MutableMapping[str, bytes]


class OpenStreams:
    def __init__(self, lake: Lake, copies: Copies | None) -> None:
        """Those that are in `copies` already are taken over."""
        self._copies = copies
        self._streams = {stream.id: stream for stream in _restore(lake, copies)} if copies else {}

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
        """A new stream, or one that has changed."""
        if self._copies is not None and not stream.is_restored:
            packed = stream.pack(stream.copied_bytes, with_picture=True)
            self._copies.update({f"{stream.id}/{page}": content for page, content in packed.pages.items()})
            self._copies[stream.id], stream.copied_bytes = packed.head, packed.history_bytes
        self._streams[stream.id] = stream

    def remove(self, stream: LiveStream) -> None:
        if stream in self:
            if self._copies is not None:
                for key in sorted(key for key in self._copies if key.partition("/")[0] == stream.id):
                    del self._copies[key]
            del self._streams[stream.id]
            stream.copied_bytes = 0
            stream.wake_watchers()


def _restore(lake: Lake, copies: Copies) -> Iterator[LiveStream]:
    manifests = {bundle.id: bundle.manifest for bundle in lake.models.all()}

    def restored(key: str) -> LiveStream | None:
        return LiveStream.unpack(key, copies[key], lambda page: copies[f"{key}/{page}"], manifests)

    for stream in filter(None, map(restored, [key for key in copies if "/" not in key])):
        stream.copied_bytes = len(stream.history)
        yield stream

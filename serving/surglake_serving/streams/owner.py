"""The owner of some open streams, or of all. It sends a stream's frames down its chain, one at a time."""

import asyncio
import logging
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from surglake.graphs.explanation import Explanation
from surglake.inference.stream_state import Encode, Push, StreamState
from surglake.lake import Lake
from surglake_schemas.errors import SurglakeError
from surglake_schemas.footage import Footage
from surglake_schemas.http import (
    FrameAnswer,
    Graph,
    NewStream,
    PhaseChange,
    Refusal,
    StreamDetail,
    StreamSummary,
)
from surglake_schemas.manifest import Manifest
from surglake_schemas.settings.serve import ServeSettings
from surglake_serving.bodies import graph_body
from surglake_serving.catalog import Catalog
from surglake_serving.metrics import Metrics
from surglake_serving.shards import Shard, too_many_streams
from surglake_serving.stages.chain import Chain, Deployments
from surglake_serving.streams.copies import Copies
from surglake_serving.streams.keeper import Arrival
from surglake_serving.streams.live_stream import LiveStream
from surglake_serving.streams.open_streams import OpenStreams
from surglake_serving.streams.recorder import Recorder

MAX_EXPLANATIONS = 4
_FULL_FOR_S = 2.0
"""For this long after a frame was refused, new streams are too: running surgeries come first."""
_log = logging.getLogger("surglake.serving")


class Streams:
    def __init__(
        self,
        lake: Lake,
        settings: ServeSettings,
        catalog: Catalog,
        deployments: Deployments,
        metrics: Metrics,
        copies: Copies | None,
        shard: Shard,
    ) -> None:
        self._settings, self._catalog, self._deployments, self._metrics = (
            settings,
            catalog,
            deployments,
            metrics,
        )
        self._open = OpenStreams(lake, copies)
        self.recorder = Recorder(lake, self._open, shard)
        self._chains: dict[tuple[str, ...], Chain] = {}
        self._owners, self._queued, self._explaining = shard.count, 0, 0
        self._full_until, self._max_queued = 0.0, math.ceil(settings.max_queued_frames / shard.count)
        metrics.streams.set_function(lambda: len(self._open))
        metrics.queued_frames.set_function(lambda: self._queued)

    async def open(self, stream_id: str, request: NewStream) -> StreamDetail:
        """The caller makes the id, so that a repeated call opens one stream."""
        if (stream := self._open.get(stream_id)) is None:
            self._check_capacity(request)
            manifest = await self._catalog.find(request.model)
            state = StreamState.start(manifest)
            await self._chain(manifest).prepare()
            self._check_capacity(request)
            stream = LiveStream(
                stream_id, manifest, state, request.record_as, request.room, request.source, request.patient
            )
            if request.record_as is None:
                self._open.keep(stream)
            else:
                stream = await self.recorder.open(stream)
            await self._open.copied()
        return stream.detail()

    async def push(self, stream_id: str, frame: bytes, time_s: float) -> FrameAnswer:
        stream = await self._find(stream_id)
        model, started_at = stream.manifest.id, time.monotonic()
        stream.active_at, stream.is_restored = started_at, False
        settled = stream.state.clock.advance(time_s + stream.offset_for(time_s))
        needs_model = settled is not None and any(settled[1:])
        with self._place_in_queue(model, is_free=not (needs_model or stream.turn.locked())):
            async with stream.turn:
                self._check_open(stream_id, stream)
                arrival = Arrival(frame, time_s, stream.offset_for(time_s))
                async with self._open.noting(stream, arrival):
                    push, accepted = await self._take(stream, arrival)
                stream.active_at = time.monotonic()
        samples = sum(map(len, push.settled))
        self._metrics.frames.labels(model, "sampled" if samples else "held" if accepted else "ignored").inc()
        for answers in push.settled:
            self._metrics.count_answers(answers)
        if samples:
            self._metrics.sample_seconds.labels(model).observe(time.monotonic() - started_at)
        return stream.answer(accepted)

    async def close(self, stream_id: str) -> None:
        """If its recording cannot be written, the stream stays open, so nothing is lost."""
        stream = await self._find(stream_id)
        async with stream.turn:
            if stream.id == stream_id:
                await self.recorder.record(stream, has_ended=True)
                self._open.remove(stream)
                await self._open.copied()

    async def replay(self) -> None:
        """Before any new frame: bring the streams that were taken over to where the last owner left them."""

        async def catch_up(stream: LiveStream) -> None:
            for arrival in self._open.unreplayed.pop(stream):
                try:
                    await self._take(stream, arrival)
                except (SurglakeError, OSError) as error:
                    _log.warning("A frame of stream %s counts as missed: %s", stream.id, error)
            self._open.keep(stream)

        await asyncio.gather(*map(catch_up, list(self._open.unreplayed)))

    async def summaries(self) -> list[StreamSummary]:
        return [stream.summary() for stream in self._open]

    async def detail(self, stream_id: str) -> StreamDetail:
        return (await self._find(stream_id)).detail()

    async def changes(self, stream_id: str, after_s: float, wait_s: float) -> list[PhaseChange]:
        stream = await self._find(stream_id)
        with suppress(TimeoutError):
            async with asyncio.timeout(wait_s):
                while self._open.get(stream_id) is stream and not stream.has_changed(after_s):
                    await stream.changed.wait()
        return stream.changes(after_s) if stream.has_changed(after_s) else []

    async def frame(self, stream_id: str) -> tuple[bytes, Footage | None]:
        state = (await self._find(stream_id)).state
        return bytes(state.on_screen), state.answer.footage if state.answer else None

    async def explain(self, stream_id: str) -> Explanation:
        stream = await self._find(stream_id)
        if not stream.manifest.is_graph_model:
            raise Refusal(
                422, f"{stream.manifest.id} is a {stream.manifest.kind}: only graph models can be explained"
            )
        if (answer := stream.state.answer) is None:
            raise Refusal(409, "The stream has had no frame yet")
        if answer.confidence is None:
            raise Refusal(409, "There is no surgery on screen, so there is no answer to explain")
        if self._explaining >= MAX_EXPLANATIONS:
            raise Refusal(429, f"{MAX_EXPLANATIONS} explanations are already being computed: try again")
        arguments = stream.manifest, stream.state.memory, answer.time_s, answer.phase
        self._explaining += 1
        try:
            return await self._deployments.ask("background", "explain", *arguments)
        finally:
            self._explaining -= 1

    async def graph(self, model: str | None, image: bytes) -> Graph:
        """Of one image, which belongs to no stream."""
        manifest = await self._catalog.find(model)
        if "segmenter" not in manifest.parents or manifest.offline:
            raise Refusal(422, f"{manifest.id} makes no live scene graphs: name a graph or fused model")
        with self._place_in_queue(manifest.id, is_free=False):
            graphs = (await self._chain(manifest).encode(Encode(image))).encoding.graphs
        assert graphs is not None
        return graph_body(graphs[0], manifest.classes)

    async def expire(self) -> None:
        for stream in self._open:
            is_idle = time.monotonic() - stream.active_at > self._settings.idle_timeout_s
            if is_idle and stream in self._open and not stream.turn.locked():
                with self.recorder.logged(stream):
                    await self.close(stream.id)
                    self._metrics.expired.inc()

    async def _take(self, stream: LiveStream, arrival: Arrival) -> tuple[Push, bool]:
        """What the frame did, and whether it was new."""
        stream_id, chain = stream.id, self._chain(stream.manifest)
        push = Push(stream.state, arrival.frame, arrival.time_s + arrival.offset_s)
        while (request := push.request()) is not None:
            push.take(await chain.run(request))
        self._check_open(stream_id, stream)
        if accepted := push.state is not stream.state:
            stream.advance(push, arrival.offset_s)
        return push, accepted

    @contextmanager
    def _place_in_queue(self, model: str, is_free: bool) -> Iterator[None]:
        """A frame that needs no model and waits for no other is never refused."""
        if not is_free and self._queued >= self._max_queued:
            self._full_until = time.monotonic() + _FULL_FOR_S
            self._metrics.frames.labels(model, "refused").inc()
            raise Refusal(
                429, f"{self._queued} frames are already waiting for the models: this one was not taken"
            )
        self._queued += 1
        try:
            yield
        finally:
            self._queued -= 1

    def _check_capacity(self, request: NewStream) -> None:
        if self._open.recorded_as(request.record_as) is not None:
            return  # It would only take that one over.
        if len(self._open) >= self._settings.max_streams:
            raise too_many_streams(self._settings.max_streams)
        if time.monotonic() < self._full_until:
            raise Refusal(429, "The server is overloaded, and takes no new stream")

    async def _find(self, stream_id: str) -> LiveStream:
        if self._open.get(stream_id) is None:
            await self.recorder.restore(stream_id)
        if (stream := self._open.get(stream_id)) is None:
            raise Refusal(
                404,
                f"There is no such stream: it was closed or taken over, had no frame for "
                f"{self._settings.idle_timeout_s:g} s, or was not being recorded when the server stopped",
            )
        return stream

    def _check_open(self, stream_id: str, stream: LiveStream) -> None:
        if self._open.get(stream_id) is not stream:
            raise Refusal(404, "The stream was closed or taken over while this frame waited")

    def _chain(self, manifest: Manifest) -> Chain:
        """An open stream keeps the names that its phases had when it began."""
        if (key := (manifest.id, *manifest.phases)) not in self._chains:
            if not self._catalog.can_run(manifest):
                raise Refusal(
                    409, f"The deployments that {manifest.id} needs were removed: close this stream"
                )
            self._chains[key] = Chain(
                manifest, self._deployments, self._settings, self._metrics, self._owners
            )
        return self._chains[key]

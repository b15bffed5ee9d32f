"""One open stream: its state, its answers so far, and both as bytes that another process can go on from."""

import asyncio
import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import msgpack

from surglake.inference.stream_state import MAX_GAP_SAMPLES, Push, StreamState
from surglake.timeline import Timeline
from surglake_schemas.http import FrameAnswer, PhaseChange, StreamDetail, StreamSummary
from surglake_schemas.manifest import Manifest
from surglake_schemas.records import fingerprint
from surglake_serving.bodies import graph_body, segments_fields
from surglake_serving.streams.answer_rows import Layout, from_rows, layout_of, to_rows

_PAGE_BYTES = 4096
_PACKED_FIELDS = (
    "room",
    "source",
    "patient",
    "digest",
    "layout",
    "seen_at",
    "offset_s",
    "has_new_sender",
    "is_announced",
)


class Packed(NamedTuple):
    """The answers go in pages, each written once, so that the cost of a copy does not grow with them."""

    pages: dict[int, bytes]
    head: bytes
    """To be written last, and in one piece: until then, the copy is the one before."""
    history_bytes: int


@dataclass(eq=False)
class LiveStream:
    id: str
    manifest: Manifest
    state: StreamState
    record_as: str | None = None
    room: str | None = None
    source: str | None = None
    patient: str | None = None
    digest: str = ""
    """Stands for the recording as a content hash does for a file, whichever sender has it."""
    history: bytearray = field(default_factory=bytearray)
    """Its answers so far: a row for each sample."""
    layout: Layout = ()
    """Of those rows, as its first answer set it."""
    seen_at: float = field(default_factory=time.time)
    """Its last new frame. By the wall clock, which means the same to the next server."""
    offset_s: float = 0.0
    """From its sender's clock to its own."""
    has_new_sender: bool = False
    """Taken over by a sender that has sent nothing yet, and whose clock is not known."""
    is_announced: bool = False
    """Whether the note of its recording has been written with this id."""
    is_restored: bool = False
    """Read from the lake, and no sender has come since: it may be another server's."""
    active_at: float = field(default_factory=time.monotonic)
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    changed: asyncio.Event = field(default_factory=asyncio.Event)

    def __post_init__(self) -> None:
        self.digest = self.digest or fingerprint(self.id)

    @property
    def silent_s(self) -> float:
        return max(0.0, time.time() - self.seen_at)

    def offset_for(self, time_s: float) -> float:
        """A new sender whose stamps do not follow the last one's goes on after the time that has passed."""
        clock = self.state.clock
        if not self.has_new_sender or clock.last_s is None or not math.isfinite(time_s):
            return self.offset_s
        if 0 < time_s + self.offset_s - clock.last_s <= MAX_GAP_SAMPLES / clock.fps:
            return self.offset_s
        missed = min(int(self.silent_s * clock.fps), MAX_GAP_SAMPLES - 1)
        return clock.first_s + (clock.next_index + max(0, missed - 1)) / clock.fps - time_s

    def advance(self, push: Push, offset_s: float) -> None:
        self.state, self.offset_s, self.has_new_sender, self.seen_at = (
            push.state,
            offset_s,
            False,
            time.time(),
        )
        for timeline in push.settled:
            if not self.history:
                self.layout = layout_of(timeline)
            self.history += to_rows(timeline, self.layout)
        if push.settled:
            self.wake_watchers()

    def wake_watchers(self) -> None:
        self.changed.set()
        self.changed.clear()

    def has_changed(self, after_s: float) -> bool:
        answer = self.state.answer
        return answer is not None and answer.phase is not None and answer.since_s > after_s

    def changes(self, after_s: float) -> list[PhaseChange]:
        timeline = self.timeline()
        segments, confidence = timeline.segments(), timeline.confidence
        return [
            PhaseChange(
                time_s=start_s,
                phase=phase,
                previous=segments[number - 1].name if number else None,
                confidence=confidence[round(start_s * timeline.fps)],
            )
            for number, (start_s, _, phase, _) in enumerate(segments)
            if start_s > after_s
        ]

    def pack(self, known_bytes: int, *, with_picture: bool) -> Packed:
        """What a copy lacks that has the first `known_bytes` of the history."""
        full = len(self.history) // _PAGE_BYTES
        pages = {
            page: bytes(self.history[page * _PAGE_BYTES : (page + 1) * _PAGE_BYTES])
            for page in range(known_bytes // _PAGE_BYTES, full)
        }
        state = self.state if with_picture else self.state.without_picture()
        fields = {name: getattr(self, name) for name in _PACKED_FIELDS}
        head = self.record_as, state.to_bytes(), full, self.history[full * _PAGE_BYTES :], fields
        return Packed(pages, msgpack.packb(head), len(self.history))

    @classmethod
    def unpack(
        cls, stream_id: str, head: bytes, page: Callable[[int], bytes], manifests: Mapping[str, Manifest]
    ) -> "LiveStream | None":
        """None if its model is no longer in the lake."""
        record_as, packed, pages, tail, *fields = msgpack.unpackb(head)
        state = StreamState.from_bytes(packed)
        if state.model not in manifests:
            return None
        history = bytearray().join([*map(page, range(pages)), tail])
        stream = cls(stream_id, manifests[state.model], state, record_as, history=history, **dict(*fields))
        if state.answer is not None:  # Its phases may have been renamed since.
            [newest] = stream.timeline()[-1:].samples()
            stream.state = replace(state, answer=state.answer.model_copy(update=newest))
        return stream

    def timeline(self) -> Timeline:
        return from_rows(bytes(self.history), self.layout, self.manifest)

    def answer(self, accepted: bool) -> FrameAnswer:
        answer = self.state.answer
        assert answer is not None
        graph = answer.graph and graph_body(answer.graph, self.manifest.classes)
        return FrameAnswer(**{**vars(answer), "graph": graph}, model=self.manifest.id, accepted=accepted)

    def summary(self) -> StreamSummary:
        return StreamSummary(
            **vars(self.state.answer) if self.state.answer else {},
            id=self.id,
            model=self.manifest.id,
            record_as=self.record_as,
            room=self.room or self.record_as,
            silent_s=self.silent_s,
            fps=self.manifest.sampling.fps,
            phases=self.manifest.phases,
        )

    def detail(self) -> StreamDetail:
        last_s = self.state.clock.last_s
        return StreamDetail(
            **dict(self.summary()),
            sampling=self.manifest.sampling,
            tone_maps=self.manifest.tone_maps,
            last_frame_s=None if last_s is None else last_s - self.offset_s,
            graph=self.answer(True).graph if self.state.answer else None,
            **segments_fields(self.timeline()),
        )

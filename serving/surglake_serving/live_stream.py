"""One open stream: its state, its answers so far, and a copy of both outside this process."""

import asyncio
import time
from collections.abc import Iterator, MutableMapping
from dataclasses import dataclass, field

import msgpack
import numpy as np

from surglake.inference.stream_state import Steps, StreamState
from surglake.timeline import Timeline
from surglake_schemas.http import FrameAnswer, PhaseChange, StreamDetail, StreamSummary
from surglake_schemas.manifest import Manifest
from surglake_serving.bodies import graph_body, segments_body

Copies = MutableMapping[str, bytes]
_PAGE_BYTES = 4096
"""The answers are copied in pages, each written once, so that a frame's cost does not grow with them."""


@dataclass
class LiveStream:
    id: str
    manifest: Manifest
    record_as: str | None
    state: StreamState
    history: bytearray = field(default_factory=bytearray)
    """For each sample, as float32: the phase's id, then every probability."""
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    stirred: asyncio.Event = field(default_factory=asyncio.Event)
    active_at: float = field(default_factory=time.monotonic)
    recorded_bytes: int = 0

    def advance(self, state: StreamState, decided: list[Steps], copies: Copies | None) -> None:
        rows = b"".join(
            np.column_stack([s.phase_ids, s.probabilities]).astype("f4").tobytes() for s in decided
        )
        if copies is not None:
            page = len(self.history) // _PAGE_BYTES
            tail = bytes(self.history[page * _PAGE_BYTES :]) + rows
            while len(tail) >= _PAGE_BYTES:
                copies[f"{self.id}/{page}"], tail, page = tail[:_PAGE_BYTES], tail[_PAGE_BYTES:], page + 1
            # Last, and in one piece: until it is written, the copy is that of the frame before.
            copies[self.id] = msgpack.packb((self.record_as, state.to_bytes(), page, tail))
        self.state = state
        self.history += rows
        if decided:
            self.wake_watchers()

    def wake_watchers(self) -> None:
        self.stirred.set()
        self.stirred.clear()

    def has_changed(self, after_s: float) -> bool:
        return self.state.answer is not None and self.state.answer.since_s > after_s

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

    def forget(self, copies: Copies | None) -> None:
        if copies is not None:
            for key in sorted(key for key in copies if key.partition("/")[0] == self.id):
                del copies[key]

    @classmethod
    def restore(cls, copies: Copies, manifests: dict[str, Manifest]) -> Iterator["LiveStream"]:
        for key in [key for key in copies if "/" not in key]:
            record_as, packed, pages, tail = msgpack.unpackb(copies[key])
            state = StreamState.from_bytes(packed)
            if state.model in manifests:
                history = bytearray().join([*(copies[f"{key}/{page}"] for page in range(pages)), tail])
                yield cls(key, manifests[state.model], record_as, state, history)

    def timeline(self) -> Timeline:
        manifest, fps = self.manifest, self.manifest.sampling.fps
        rows = np.frombuffer(bytes(self.history), "f4").reshape(-1, 1 + len(manifest.phases))
        return Timeline(
            manifest.id, manifest.phases, fps, np.arange(len(rows)) / fps, rows[:, 1:], rows[:, 0].astype(int)
        )

    def answer(self, accepted: bool) -> FrameAnswer:
        answer = self.state.answer
        assert answer is not None
        graph = answer.graph and graph_body(answer.graph, self.manifest.classes)
        return FrameAnswer(**{**vars(answer), "graph": graph}, model=self.manifest.id, accepted=accepted)

    def summary(self) -> StreamSummary:
        latest = vars(self.state.answer) if self.state.answer else {}
        return StreamSummary(**latest, id=self.id, model=self.manifest.id, record_as=self.record_as)

    def detail(self) -> StreamDetail:
        latest = dict(self.answer(True)) if self.state.answer else {}
        return StreamDetail(
            **{**latest, **dict(self.summary())},
            fps=self.manifest.sampling.fps,
            sampling=self.manifest.sampling,
            phases=self.manifest.phases,
            segments=segments_body(self.timeline()),
        )

"""What a live stream remembers, and what one frame does to it. No torch: the networks may be remote."""

import math
from dataclasses import asdict, dataclass, replace
from typing import NamedTuple, Protocol

import msgpack
import numpy as np

from surglake.graphs.static import SceneGraph
from surglake.video import settle
from surglake.video.container import MAX_DURATION_S
from surglake_schemas.errors import UsageError
from surglake_schemas.manifest import Manifest

MAX_GAP_SAMPLES = 3600
MAX_LATE_S = 60
_SAMPLES_PER_STEP = 16
"""A gap is filled in pieces, so that other streams get their turn."""

Frame = np.ndarray | bytes
"""(height, width, 3) uint8 RGB, or a JPEG or PNG."""


def as_frame(frame: Frame | bytearray | memoryview) -> Frame:
    """A copy, unless it cannot change: a camera's driver fills the same buffer again."""
    if isinstance(frame, bytes | bytearray | memoryview):
        return bytes(frame)
    if (frame := np.array(frame)).dtype != np.uint8 or frame.shape[2:] != (3,) or not frame.size:
        raise UsageError(
            f"A frame is (height, width, 3) uint8 RGB, or JPEG or PNG bytes, not {frame.shape} {frame.dtype}"
        )
    return frame


@dataclass(frozen=True)
class Clock:
    """Which samples a stream's frames settle, by the rule that files follow."""

    fps: float
    first_s: float = 0.0
    last_s: float | None = None
    next_index: int = 0

    def advance(self, time_s: float) -> tuple["Clock", range, range] | None:
        """The new clock, the samples that show the previous frame, and the one (or none) that shows this one.

        None for a repeated or late frame.
        """
        if not math.isfinite(time_s):
            raise UsageError(f"time_s must be a finite number of seconds, not {time_s}")
        if self.last_s is not None:
            if not -MAX_LATE_S <= time_s - self.last_s <= MAX_GAP_SAMPLES / self.fps:
                raise UsageError(
                    f"time_s jumped from {self.last_s:.12g} to {time_s:.12g}. It is in seconds; a gap may "
                    f"last {MAX_GAP_SAMPLES / self.fps:g} s, and a frame may be {MAX_LATE_S} s late"
                )
            if time_s <= self.last_s:
                return None
        first_s = time_s if self.last_s is None else self.first_s
        if time_s - first_s > MAX_DURATION_S:
            raise UsageError(f"A stream may last {MAX_DURATION_S // 3600} hours: start a new one")
        held, own = settle(self.next_index, time_s - first_s, self.fps)
        return Clock(self.fps, first_s, time_s, own.stop), held, own


@dataclass(frozen=True)
class Answer:
    frame_index: int
    time_s: float
    """Of the sample, from the stream's first frame."""
    phase: str
    since_s: float
    """The sample with which this phase began: a new value is a change."""
    confidence: float
    probabilities: dict[str, float]
    graph: SceneGraph | None


class Steps(NamedTuple):
    """The outcome of consecutive samples of one stream."""

    memory: bytes
    probabilities: np.ndarray
    """(samples, phases)"""
    phase_ids: np.ndarray


class Networks(Protocol):
    """A phase model's two halves."""

    manifest: Manifest

    async def encode(self, frame: Frame) -> tuple[np.ndarray, SceneGraph | None]: ...

    async def step(self, memory: bytes, vector: np.ndarray, count: int) -> Steps: ...


@dataclass(frozen=True)
class StreamState:
    """A value: it never changes, so a frame counts wholly or not at all. Its size does not grow with time."""

    model: str
    clock: Clock
    memory: bytes = b""
    """The recognizer's state; empty before the first sample."""
    on_screen: Frame = b""
    vector: np.ndarray | None = None
    """Of the frame on screen, if a sample has shown it."""
    answer: Answer | None = None

    @classmethod
    def start(cls, manifest: Manifest) -> "StreamState":
        if manifest.offline:
            raise UsageError(
                f"{manifest.id} looks at later frames, so it cannot stream: train one without --offline"
            )
        return cls(manifest.id, Clock(manifest.sampling.fps))

    async def show(
        self, frame: Frame, time_s: float, networks: Networks
    ) -> tuple["StreamState", list[Steps]]:
        """The state after this frame, and the samples it settled. A repeated or late frame returns `self`."""
        if (settled := self.clock.advance(time_s)) is None:
            return self, []
        clock, held, own = settled
        # A state that was saved without its picture has only this one to fill a gap with.
        has_picture = self.vector is not None or len(self.on_screen) > 0
        state, before = await (self if has_picture else replace(self, on_screen=frame))._sample(
            held, networks
        )
        state, after = await replace(state, clock=clock, on_screen=frame, vector=None)._sample(own, networks)
        return state, before + after

    async def _sample(self, samples: range, networks: Networks) -> tuple["StreamState", list[Steps]]:
        if not samples:
            return self, []
        if self.vector is None or self.answer is None:
            vector, graph = await networks.encode(self.on_screen)
        else:
            vector, graph = self.vector, self.answer.graph
        memory, done = self.memory, []
        for start in range(0, len(samples), _SAMPLES_PER_STEP):
            steps = await networks.step(memory, vector, min(_SAMPLES_PER_STEP, len(samples) - start))
            memory = steps.memory
            done.append(steps._replace(memory=b""))
        answer = self._answer(samples, done, networks.manifest.phases, graph)
        return replace(self, memory=memory, vector=vector, answer=answer), done

    def _answer(
        self, samples: range, done: list[Steps], phases: list[str], graph: SceneGraph | None
    ) -> Answer:
        phase, since_s = (self.answer.phase, self.answer.since_s) if self.answer else ("", 0.0)
        for index, phase_id in zip(samples, np.concatenate([steps.phase_ids for steps in done]), strict=True):
            if phases[phase_id] != phase:
                phase, since_s = phases[phase_id], index / self.clock.fps
        probabilities = dict(zip(phases, done[-1].probabilities[-1].tolist(), strict=True))
        time_s = samples[-1] / self.clock.fps
        return Answer(samples[-1], time_s, phase, since_s, probabilities[phase], probabilities, graph)

    def to_bytes(self) -> bytes:
        def pack_array(array: np.ndarray) -> msgpack.ExtType:
            return msgpack.ExtType(0, msgpack.packb((array.dtype.str, array.shape, array.tobytes())))

        data: bytes = msgpack.packb(asdict(self), default=pack_array)
        return data

    @classmethod
    def from_bytes(cls, data: bytes) -> "StreamState":
        def unpack_array(_: int, packed: bytes) -> np.ndarray:
            dtype, shape, content = msgpack.unpackb(packed)
            return np.frombuffer(content, dtype).reshape(shape)

        fields = msgpack.unpackb(data, ext_hook=unpack_array)
        if answer := fields["answer"]:
            answer = Answer(**{**answer, "graph": answer["graph"] and SceneGraph(**answer["graph"])})
        return cls(**{**fields, "clock": Clock(**fields["clock"]), "answer": answer})

"""What a live stream remembers, and what one frame does to it. No torch: the networks may be remote."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, NamedTuple

import msgpack
import numpy as np
from pydantic import ConfigDict, InstanceOf

from surglake.bundle import Bundle
from surglake.graphs.static import SceneGraph
from surglake.inference.encoding import Encoding
from surglake.timeline import Output, Timeline
from surglake.video import settle
from surglake.video.container import MAX_DURATION_S
from surglake.video.finder import PictureFinder, View
from surglake.video.images import stored_form
from surglake_schemas.errors import UsageError
from surglake_schemas.manifest import Manifest
from surglake_schemas.outputs import SampleAnswer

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


class Answer(SampleAnswer):
    model_config = ConfigDict(frozen=True)

    graph: InstanceOf[SceneGraph] | None


@dataclass(frozen=True)
class StreamState:
    """A value: it never changes, so a frame counts wholly or not at all. Its size does not grow with time."""

    model: str
    clock: Clock
    memory: bytes = b""
    """The recognizer's state; empty before the first sample."""
    on_screen: Frame = b""
    encoding: Encoding | None = None
    """Of the frame on screen, if a sample has shown it."""
    answer: Answer | None = None
    finder: bytes = b""
    """The `PictureFinder`'s state; empty if the model reads whole frames."""

    @classmethod
    def start(cls, manifest: Manifest) -> "StreamState":
        if manifest.offline:
            raise UsageError(f"{manifest.id} looks at later frames, so it cannot stream: train an online one")
        return cls(manifest.id, Clock(manifest.sampling.fps))

    def without_picture(self) -> "StreamState":
        """To be saved where no image may go."""
        finder = self.finder and PictureFinder.from_bytes(self.finder).without_picture().to_bytes()
        return replace(self, on_screen=b"", finder=finder)

    def to_bytes(self) -> bytes:
        def pack(value: Any) -> Any:
            if isinstance(value, np.ndarray):
                return msgpack.ExtType(0, msgpack.packb((value.dtype.str, value.shape, value.tobytes())))
            return vars(value)

        data: bytes = msgpack.packb(self, default=pack)
        return data

    @classmethod
    def from_bytes(cls, data: bytes) -> "StreamState":
        def unpack_array(_: int, packed: bytes) -> np.ndarray:
            dtype, shape, content = msgpack.unpackb(packed)
            return np.frombuffer(content, dtype).reshape(shape)

        fields = msgpack.unpackb(data, ext_hook=unpack_array, use_list=False)
        fields["clock"] = Clock(**fields["clock"])
        if answer := fields["answer"]:
            fields["answer"] = Answer(**answer | {"graph": answer["graph"] and SceneGraph(**answer["graph"])})
        if encoding := fields.get("encoding"):
            outputs = {name: Output(**output) for name, output in encoding["outputs"].items()}
            graphs = encoding["graphs"] and [SceneGraph(**graph) for graph in encoding["graphs"]]
            fields["encoding"] = Encoding(**encoding | {"outputs": outputs, "graphs": graphs})
        elif (vector := fields.pop("vector", None)) is not None:  # As earlier releases saved it.
            graph = fields["answer"].graph
            fields["encoding"] = Encoding(vector[None], graphs=graph and [graph])
        return cls(**fields)


class Encode(NamedTuple):
    """Asks the image networks for `Encoded`: what they make of a frame, at the first sample to show it."""

    frame: Frame
    time_s: float = 0.0
    finder: bytes = b""


class Encoded(NamedTuple):
    encoding: Encoding
    finder: bytes


def look_at(model: Bundle, requests: Sequence[Encode]) -> tuple[list[bytes], list[View] | None, list[bytes]]:
    """For frames of different streams: what the networks read, and the finders' new states."""
    jpegs = [stored_form(request.frame, model.manifest.sampling) for request in requests]
    if not model.finds_picture:
        return jpegs, None, [b""] * len(jpegs)
    finders = [PictureFinder.from_bytes(request.finder) for request in requests]
    views = list(map(PictureFinder.see, finders, jpegs, (request.time_s for request in requests)))
    return jpegs, views, [finder.to_bytes() for finder in finders]


class Step(NamedTuple):
    """Asks the recognizer for `Steps`: its answers for consecutive samples that all show one frame."""

    memory: bytes
    encoding: Encoding
    samples: range


class Steps(NamedTuple):
    memory: bytes
    timeline: Timeline


class Push:
    """What one frame does to a stream. Its caller runs the networks, here or on other machines:

        while (request := push.request()) is not None:
            push.take(run(request))

    `state` is then the stream's new state: the same object if the frame was repeated or late.
    """

    def __init__(self, state: StreamState, frame: Frame, time_s: float) -> None:
        self.state, self._frame = state, frame
        self.settled: list[Timeline] = []
        """The answers for the samples that this frame settled, in pieces."""
        self._due = range(0)
        """The samples that show the frame on screen, and have no answer yet."""
        self._arrival: tuple[Clock, range] | None = None
        """Until the new frame is on screen: the clock from then on, and the frame's own sample."""
        if (advanced := state.clock.advance(time_s)) is not None:
            clock, self._due, own = advanced
            self._arrival = clock, own
            if state.encoding is None and not len(state.on_screen):
                # It was saved without its picture, and has only this one to fill a gap with.
                self.state = replace(state, on_screen=frame)

    def request(self) -> Encode | Step | None:
        """What it needs next. None when it is done."""
        if not self._due and self._arrival is not None:
            (clock, self._due), self._arrival = self._arrival, None
            self.state = replace(self.state, clock=clock, on_screen=self._frame, encoding=None)
        if not self._due:
            return None
        if self.state.encoding is None:
            return Encode(self.state.on_screen, self._due[0] / self.state.clock.fps, self.state.finder)
        encoding, samples = self.state.encoding, self._due[:_SAMPLES_PER_STEP]
        if self.state.finder:
            # A frame that stays on screen becomes a frozen picture, and a step ends where it does.
            signals, _ = self._signals(samples)
            encoding = replace(encoding, has_signal=np.array(signals[:1]))
            samples = samples[: len(list(next(groupby(signals))[1]))]
        return Step(self.state.memory, encoding, samples)

    def take(self, result: Encoded | Steps) -> None:
        """The result of the last request."""
        if isinstance(result, Encoded):
            self.state = replace(self.state, encoding=result.encoding, finder=result.finder)
            return
        if self.state.finder:
            self.state = replace(self.state, finder=self._signals(self._due[: len(result.timeline)])[1])
        self.state = replace(self.state, memory=result.memory, answer=self._answer(result.timeline))
        self._due = self._due[len(result.timeline) :]
        self.settled.append(result.timeline)

    def _signals(self, samples: range) -> tuple[list[bool], bytes]:
        """`has_signal` for samples that show the frame on screen, and the finder after them."""
        finder = PictureFinder.from_bytes(self.state.finder)
        return [finder.see_again(index / self.state.clock.fps) for index in samples], finder.to_bytes()

    def _answer(self, timeline: Timeline) -> Answer:
        before, graphs = self.state.answer, self.state.encoding and self.state.encoding.graphs
        phase, since_s = (before.phase, before.since_s) if before else (None, 0.0)
        for time_s, name in zip(timeline.times_s.tolist(), timeline.names, strict=True):
            if name != phase:
                phase, since_s = name, time_s
        return Answer(
            **timeline.samples()[-1],
            frame_index=self._due[len(timeline) - 1],
            since_s=since_s,
            graph=graphs[0] if graphs else None,
        )

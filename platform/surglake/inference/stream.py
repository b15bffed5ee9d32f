"""A live stream in this process: timed frames in, the current phase out, at constant cost per sample."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from surglake.graphs.static import SceneGraph
from surglake.video import encode_frame, settle
from surglake_schemas.errors import UsageError

if TYPE_CHECKING:
    from surglake.inference.phase_model import PhaseModel

MAX_GAP_SAMPLES = 3600


@dataclass(frozen=True)
class Answer:
    frame_index: int
    time_s: float
    """Of the sample, from the stream's first frame."""
    phase: str
    confidence: float
    probabilities: dict[str, float]
    graph: SceneGraph | None


@dataclass
class Clock:
    """Which samples a stream's frames settle, by the rule that files follow."""

    fps: float
    first_s: float | None = None
    last_s: float | None = None
    next_index: int = 0

    def advance(self, time_s: float) -> tuple[range, range] | None:
        """The samples that show the previous frame, and that show this one. None for a repeated or late frame."""
        if not math.isfinite(time_s):
            raise UsageError(f"time_s must be a finite number of seconds, not {time_s}")
        if self.last_s is not None:
            if time_s <= self.last_s:
                return None
            if (time_s - self.last_s) * self.fps > MAX_GAP_SAMPLES:
                raise UsageError(
                    f"time_s jumped from {self.last_s:g} to {time_s:g}. It is in seconds, and a gap may last "
                    f"{MAX_GAP_SAMPLES / self.fps:g} s at most"
                )
        self.first_s, self.last_s = time_s if self.first_s is None else self.first_s, time_s
        held, own = settle(self.next_index, time_s - self.first_s, self.fps)
        self.next_index = own.stop
        return held, own


class Stream:
    def __init__(self, model: "PhaseModel") -> None:
        self._model = model
        self._clock = Clock(model.manifest.sampling.fps)
        self._state = model.recognizer.start()
        self._on_screen: np.ndarray | bytes = b""
        self._answer: Answer | None = None

    def push(self, frame: np.ndarray | bytes, time_s: float) -> Answer:
        """Show a frame, (height, width, 3) RGB or JPEG bytes, and get the newest sample's answer.

        Frames between samples cost no inference. A gap is filled with the frame that was on screen.
        """
        if settled := self._clock.advance(time_s):
            for shown, samples in zip((self._on_screen, frame), settled, strict=True):
                if samples:
                    self._infer(shown, samples)
            self._on_screen = frame if isinstance(frame, bytes) else frame.copy()
        assert self._answer is not None
        return self._answer

    def _infer(self, frame: np.ndarray | bytes, samples: range) -> None:
        model = self._model
        vectors, graphs = model.encode(
            [frame if isinstance(frame, bytes) else encode_frame(frame, model.manifest.sampling)]
        )
        for _ in samples:
            [probabilities], [phase_id] = model.recognizer.step([self._state], vectors)
        self._answer = Answer(
            samples[-1],
            samples[-1] / self._clock.fps,
            model.phases[phase_id],
            float(probabilities[phase_id]),
            dict(zip(model.phases, probabilities.tolist(), strict=True)),
            graphs[0] if graphs else None,
        )

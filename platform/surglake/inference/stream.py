"""A live stream in this process: timed frames in, the current phase out, at constant cost per sample."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from surglake.graphs.static import SceneGraph
from surglake.inference.recognizer import Recognizer, RecognizerState
from surglake.inference.stream_state import Answer, Frame, Steps, StreamState, as_frame
from surglake.video.images import check_frame, stored_form
from surglake_schemas.errors import UsageError

if TYPE_CHECKING:
    from surglake.inference.phase_model import PhaseModel


def step_streams(recognizer: Recognizer, streams: Sequence[tuple[bytes, np.ndarray, int]]) -> list[Steps]:
    """Advance different streams together. Each gives its memory, a vector, and how many samples show it."""
    memories, vectors, counts = zip(*streams, strict=True)
    states = [RecognizerState.from_bytes(memory) if memory else recognizer.start() for memory in memories]
    decided: list[list[tuple[np.ndarray, int]]] = [[] for _ in streams]
    for turn in range(max(counts)):
        active = [index for index, count in enumerate(counts) if turn < count]
        decisions = recognizer.step([states[i] for i in active], np.stack([vectors[i] for i in active]))
        for index, probabilities, phase_id in zip(
            active, decisions.probabilities, decisions.phase_ids, strict=True
        ):
            decided[index].append((probabilities, phase_id))
    return [
        Steps(state.to_bytes(), *map(np.array, zip(*rows, strict=True)))
        for state, rows in zip(states, decided, strict=True)
    ]


class _Here:
    """`Networks` that never wait."""

    def __init__(self, model: "PhaseModel") -> None:
        self._model, self.manifest = model, model.manifest

    async def encode(self, frame: Frame) -> tuple[np.ndarray, SceneGraph | None]:
        vectors, graphs = self._model.encode([stored_form(frame, self.manifest.sampling)])
        return vectors[0], graphs[0] if graphs else None

    async def step(self, memory: bytes, vector: np.ndarray, count: int) -> Steps:
        return step_streams(self._model.recognizer, [(memory, vector, count)])[0]


class Stream:
    def __init__(self, model: "PhaseModel", state: StreamState | None = None) -> None:
        if state is not None and state.model != model.manifest.id:
            raise UsageError(
                f"This stream began with {state.model}, and cannot go on with {model.manifest.id}"
            )
        self._networks = _Here(model)
        self.state = state or StreamState.start(model.manifest)
        """All that the stream remembers: `model.stream(state)` goes on from it, in any process."""

    def push(self, frame: Frame, time_s: float) -> Answer:
        """Show a frame, (height, width, 3) RGB or JPEG or PNG bytes, and get the newest sample's answer.

        Frames between samples cost no inference. A gap is filled with the frame that was on screen.
        A repeated or late frame changes nothing.
        """
        if isinstance(frame := as_frame(frame), bytes):
            check_frame(frame)
        try:
            # Nothing in it waits, so it runs to its end with no event loop, and also inside a notebook's.
            self.state.show(frame, float(time_s), self._networks).send(None)
        except StopIteration as finished:
            self.state, _ = finished.value
        assert self.state.answer is not None
        return self.state.answer

"""A live stream in this process: timed frames in, the current phase out, at constant cost per sample."""

from collections.abc import Callable, Sequence

import numpy as np

from surglake.inference.encoding import Encoding
from surglake.inference.recognizer import Recognizer, RecognizerState
from surglake.inference.stream_state import (
    Answer,
    Encode,
    Encoded,
    Frame,
    Push,
    Step,
    Steps,
    StreamState,
    as_frame,
)
from surglake.timeline import Timeline
from surglake.video.images import check_frame
from surglake_schemas.errors import UsageError


def step_streams(recognizer: Recognizer, steps: Sequence[Step]) -> list[Steps]:
    """Advance different streams together."""
    states = [
        RecognizerState.from_bytes(step.memory) if step.memory else recognizer.start() for step in steps
    ]
    decided: list[list[Timeline]] = [[] for _ in steps]
    for turn in range(max(len(step.samples) for step in steps)):
        active = [index for index, step in enumerate(steps) if turn < len(step.samples)]
        answers = recognizer.step(
            [states[index] for index in active],
            Encoding.join([steps[index].encoding for index in active]),
            np.array([steps[index].samples[turn] for index in active]) / recognizer.manifest.sampling.fps,
        )
        for row, index in enumerate(active):
            decided[index].append(answers[row : row + 1])
    return [Steps(state.to_bytes(), Timeline.join(rows)) for state, rows in zip(states, decided, strict=True)]


class Stream:
    def __init__(
        self, recognizer: Recognizer, encode: Callable[[Encode], Encoded], state: StreamState | None = None
    ) -> None:
        manifest = recognizer.manifest
        if state is not None and state.model != manifest.id:
            raise UsageError(f"This stream began with {state.model}, and cannot go on with {manifest.id}")
        self._recognizer, self._encode = recognizer, encode
        self.state = state or StreamState.start(manifest)
        """All that the stream remembers: `model.stream(state)` goes on from it, in any process."""

    def push(self, frame: Frame, time_s: float) -> Answer:
        """Show a frame, (height, width, 3) RGB or JPEG or PNG bytes, and get the newest sample's answer.

        Frames between samples cost no inference. A gap is filled with the frame that was on screen.
        A repeated or late frame changes nothing.
        """
        if isinstance(frame := as_frame(frame), bytes):
            check_frame(frame)
        push = Push(self.state, frame, float(time_s))
        while (request := push.request()) is not None:
            push.take(self._run(request))
        self.state = push.state
        assert self.state.answer is not None
        return self.state.answer

    def _run(self, request: Encode | Step) -> Encoded | Steps:
        if isinstance(request, Encode):
            return self._encode(request)
        return step_streams(self._recognizer, [request])[0]

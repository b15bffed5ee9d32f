"""A client's end of one stream."""

import time
from collections import deque
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import httpx
from pydantic import TypeAdapter

from surglake.graphs.explanation import Explanation
from surglake.inference.stream_state import Frame, as_frame
from surglake.video import encode_frame
from surglake_schemas.errors import SurglakeError
from surglake_schemas.http import MAX_WAIT_S, FrameAnswer, PhaseChange, Refusal, StreamDetail
from surglake_serving.client.retries import Unreachable, with_retries

if TYPE_CHECKING:
    from surglake_serving.client.connection import Client

_KEEP_S, _KEEP_BYTES = 15, 64 << 20
"""Of the latest frames. A server saves a recording every few seconds."""
_FRAME_TIMEOUT = httpx.Timeout(30, connect=5)
"""A machine that loses power does not close its connections."""


class _Sent(NamedTuple):
    image: bytes
    time_s: float
    sent_at: float


class RemoteStream:
    def __init__(self, client: "Client", opened: StreamDetail) -> None:
        self.id, self.model, self.sampling = opened.id, opened.model, opened.sampling
        self.opened = opened
        """As it was found. It has a `last_frame_s` if it carries on from an earlier sender."""
        self._client, self._path = client, f"/v1/streams/{opened.id}"
        self._recent: deque[_Sent] = deque()
        self._recent_bytes, self._server_was_lost = 0, False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        try:
            self.close(patient=kind is None)
        except SurglakeError:
            if kind is None:
                raise

    def push(self, frame: Frame, time_s: float) -> FrameAnswer:
        """As `model.stream().push`. If the server has lost the stream, it raises, never starting afresh."""
        frame = as_frame(frame)
        image = frame if isinstance(frame, bytes) else encode_frame(frame, self.sampling)
        answer = FrameAnswer.model_validate_json(self._ask(**self._frame_request(image, time_s)).content)
        if self.opened.record_as is not None:
            self._keep(_Sent(image, time_s, time.monotonic()))
        return answer

    def detail(self) -> StreamDetail:
        """With the timeline so far."""
        return StreamDetail.model_validate_json(self._ask("GET", self._path).content)

    def changes(self, after_s: float = -1) -> Iterator[PhaseChange]:
        """Each change of phase after `after_s`, as it is decided, until the stream ends."""
        while True:
            query = {"after_s": after_s, "wait_s": MAX_WAIT_S}
            try:
                found = self._client.request("GET", f"{self._path}/changes", True, params=query)
            except Refusal as refusal:
                if refusal.status == 404:
                    return
                raise
            for change in map(PhaseChange.model_validate, found.json()):
                yield change
                after_s = change.time_s

    def explain(self) -> Explanation:
        found = self._client.request("GET", f"{self._path}/explanation", True)
        return TypeAdapter(Explanation).validate_json(found.content)

    def close(self, patient: bool = True) -> None:
        try:
            (self._ask if patient else self._client.send)("DELETE", self._path)
        except Refusal as refusal:
            if refusal.status != 404:
                raise

    def _ask(self, method: str, path: str, **options: Any) -> httpx.Response:
        """A patient request, which first gives a server that has crashed the frames that it had not saved."""

        def attempt() -> httpx.Response:
            try:
                if self._server_was_lost and self._recent:
                    self._resend()
                self._server_was_lost = False
                return self._client.send(method, path, **options)
            except (Unreachable, Refusal) as error:
                self._server_was_lost |= isinstance(error, Unreachable) or error.status >= 500
                raise

        return with_retries(attempt, self._client.patience_s)

    def _resend(self) -> None:
        last_s = StreamDetail.model_validate_json(self._client.send("GET", self._path).content).last_frame_s
        for image, time_s, _ in self._recent:
            if last_s is None or time_s > last_s:
                self._client.send(**self._frame_request(image, time_s))

    def _frame_request(self, image: bytes, time_s: float) -> dict[str, Any]:
        return {
            "method": "POST",
            "path": f"{self._path}/frames",
            "params": {"time_s": repr(float(time_s))},
            "content": image,
            "timeout": _FRAME_TIMEOUT,
        }

    def _keep(self, sent: _Sent) -> None:
        self._recent.append(sent)
        self._recent_bytes += len(sent.image)
        while self._recent_bytes > _KEEP_BYTES or sent.sent_at - self._recent[0].sent_at > _KEEP_S:
            self._recent_bytes -= len(self._recent.popleft().image)

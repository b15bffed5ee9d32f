"""A client for `surglake serve`. It needs neither Ray nor torch."""

import logging
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Self

import httpx
from pydantic import TypeAdapter
from tenacity import RetryCallState, Retrying, retry_if_exception, stop_after_delay, wait_random_exponential

from surglake.graphs.explanation import Explanation
from surglake.inference.stream_state import Frame, as_frame
from surglake.video import encode_frame
from surglake_schemas.errors import SurglakeError, UsageError
from surglake_schemas.http import (
    MAX_WAIT_S,
    TOKEN_VARIABLE,
    Analysis,
    FrameAnswer,
    Graph,
    PhaseChange,
    Refusal,
    ServedModel,
    StreamDetail,
    StreamSummary,
)

DEFAULT_SERVER = "http://127.0.0.1:8000"


def _may_pass(error: BaseException) -> bool:
    """Serve's proxy answers 500 when a gateway dies under a request."""
    return isinstance(error, httpx.TransportError) or (
        isinstance(error, Refusal) and (error.status in (408, 429) or error.status >= 500)
    )


def _say_waiting(attempt: RetryCallState) -> None:
    """The last answer must not pass for the current one."""
    if attempt.attempt_number % 5 == 3 and attempt.outcome:
        logging.getLogger("surglake.serving").warning(
            "Waiting for the server: %s", attempt.outcome.exception()
        )


class Client:
    def __init__(
        self, server: str = DEFAULT_SERVER, token: str | None = None, patience_s: float = 120
    ) -> None:
        """`token` defaults to SURGLAKE_TOKEN. An unanswered frame is sent again, for `patience_s`."""
        token = (token or os.environ.get(TOKEN_VARIABLE, "")).strip()
        self._server, self._patience_s = server if "://" in server else f"http://{server}", patience_s
        try:
            self._http = httpx.Client(
                base_url=self._server,
                headers={"Authorization": f"Bearer {token}"} if token else {},
                timeout=httpx.Timeout(max(patience_s, 60), connect=5),
                # SSL_CERT_FILE counts, but HTTP_PROXY does not: frames go to the server and nowhere else.
                verify=httpx.create_ssl_context(),
                trust_env=False,
            )
        except httpx.InvalidURL as error:
            raise UsageError(f"{server!r} is not an address such as {DEFAULT_SERVER}: {error}") from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def models(self) -> list[ServedModel]:
        return TypeAdapter(list[ServedModel]).validate_json(self.request("GET", "/v1/models").content)

    def stream(self, model: str | None = None, record_as: str | None = None) -> "RemoteStream":
        """A new stream. With `record_as`, its predictions are kept in the server's lake."""
        opened = self.request("POST", "/v1/streams", json={"model": model, "record_as": record_as})
        return RemoteStream(self, StreamDetail.model_validate_json(opened.content))

    def streams(self) -> list[StreamSummary]:
        return TypeAdapter(list[StreamSummary]).validate_json(self.request("GET", "/v1/streams").content)

    def resume(self, stream_id: str) -> "RemoteStream":
        """A stream that another process began: to watch it, or to send more frames on the same clock."""
        found = self.request("GET", f"/v1/streams/{stream_id}", patient=True)
        return RemoteStream(self, StreamDetail.model_validate_json(found.content))

    def graph(self, image: bytes, model: str | None = None) -> Graph:
        found = self.request("POST", "/v1/graphs", params={"model": model} if model else {}, content=image)
        return Graph.model_validate_json(found.content)

    def analyse(
        self,
        video: str | os.PathLike[str],
        model: str | None = None,
        on_progress: Callable[[Analysis], None] = lambda _: None,
    ) -> Any:
        """Upload a video and wait. The result is as from `predict --json`; the server keeps nothing."""
        with Path(video).open("rb") as file:
            sent = self.request(
                "POST", "/v1/analyses", params={"model": model} if model else {}, content=file
            )
        analysis = Analysis.model_validate_json(sent.content)
        path = f"/v1/analyses/{analysis.id}"
        try:
            while analysis.status in ("queued", "running"):
                time.sleep(0.25)
                analysis = Analysis.model_validate_json(self.request("GET", path, patient=True).content)
                on_progress(analysis)
            return self.request("GET", f"{path}/result", patient=True).json()
        finally:
            self.request("DELETE", path)

    def request(self, method: str, path: str, patient: bool = False, **options: Any) -> httpx.Response:
        """Raises a `Refusal`, with its `status`. Only a request that may be repeated can be `patient`."""

        def once() -> httpx.Response:
            response = self._http.request(method, path, **options)
            if response.is_success:
                return response
            is_json = response.headers.get("content-type") == "application/json"
            detail = response.json().get("detail") if is_json else None
            raise Refusal(
                response.status_code,
                detail or f"{self._server} answered {response.status_code} {response.reason_phrase}",
            )

        retrying = Retrying(
            retry=retry_if_exception(_may_pass),
            stop=stop_after_delay(self._patience_s if patient else 0),
            wait=wait_random_exponential(0.2, max=2),
            before_sleep=_say_waiting,
            reraise=True,
        )
        try:
            return retrying(once)
        except httpx.TransportError as error:
            advice = (
                "if you trust its certificate, name that file in SSL_CERT_FILE"
                if "CERTIFICATE_VERIFY_FAILED" in str(error)
                else "is `surglake serve` running there?"
            )
            raise SurglakeError(f"Cannot reach {self._server} ({error}): {advice}") from error


class RemoteStream:
    def __init__(self, client: Client, opened: StreamDetail) -> None:
        self.id, self.model, self.sampling = opened.id, opened.model, opened.sampling
        self._client, self._path = client, f"/v1/streams/{opened.id}"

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
        path, query = f"{self._path}/frames", {"time_s": repr(float(time_s))}
        return FrameAnswer.model_validate_json(
            self._client.request("POST", path, True, params=query, content=image).content
        )

    def detail(self) -> StreamDetail:
        """With the timeline so far."""
        return StreamDetail.model_validate_json(self._client.request("GET", self._path, True).content)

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
            self._client.request("DELETE", self._path, patient)
        except Refusal as refusal:
            if refusal.status != 404:
                raise

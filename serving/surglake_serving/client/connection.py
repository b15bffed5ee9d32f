"""The requests that a client makes of `surglake serve`."""

import json
import logging
import os
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import httpx
from pydantic import TypeAdapter

from surglake_schemas.errors import UsageError
from surglake_schemas.http import (
    TOKEN_VARIABLE,
    Analysis,
    AnalysisSummary,
    Graph,
    Refusal,
    ServedModel,
    StreamDetail,
    StreamSummary,
)
from surglake_serving.client.remote_stream import RemoteStream
from surglake_serving.client.retries import Unreachable, is_outage, may_pass, with_retries

DEFAULT_SERVER = "http://127.0.0.1:8000"


class Client:
    def __init__(
        self, server: str = DEFAULT_SERVER, token: str | None = None, patience_s: float = 120
    ) -> None:
        """`token` defaults to SURGLAKE_TOKEN. An unanswered frame is sent again, for `patience_s`."""
        token = (token or os.environ.get(TOKEN_VARIABLE, "")).strip()
        if not (token.isascii() and token.isprintable()):
            raise UsageError(f"The token in {TOKEN_VARIABLE} may hold only ASCII letters, digits and signs")
        self._server, self.patience_s = server if "://" in server else f"http://{server}", patience_s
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

    def stream(
        self,
        model: str | None = None,
        record_as: str | None = None,
        *,
        room: str | None = None,
        source: str | None = None,
        patient: str | None = None,
    ) -> RemoteStream:
        """A new stream, which Live shows as `room`.

        With `record_as`, its predictions are kept in the server's lake, and it outlives the server. If that
        recording is still open, with the same `source` and a sender that has stopped, it is carried on.
        `patient` lets `erase --patient` find the recording.
        """
        fields = {"model": model, "record_as": record_as, "room": room, "source": source, "patient": patient}
        # As ASCII, so that the server can name a field that is not valid text.
        body = json.dumps({name: value for name, value in fields.items() if value is not None})
        opened = self.request(
            "POST", "/v1/streams", content=body, headers={"Content-Type": "application/json"}
        )
        return RemoteStream(self, StreamDetail.model_validate_json(opened.content))

    def streams(self) -> list[StreamSummary]:
        return TypeAdapter(list[StreamSummary]).validate_json(self.request("GET", "/v1/streams").content)

    def resume(self, stream_id: str) -> RemoteStream:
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
        name = "".join(filter(str.isprintable, Path(video).name))[-200:]

        def upload() -> httpx.Response:
            with Path(video).open("rb") as file:
                query = {"name": name, **({"model": model} if model else {})}
                return self.send("POST", "/v1/analyses", params=query, content=file)

        analysis = Analysis.model_validate_json(with_retries(upload, self.patience_s, is_outage).content)
        for warning in analysis.warnings:
            logging.getLogger("surglake.serving").warning("Warning: %s", warning)
        path = f"/v1/analyses/{analysis.id}"
        try:
            while analysis.status in ("queued", "running"):
                time.sleep(0.25)
                analysis = Analysis.model_validate_json(self.request("GET", path, patient=True).content)
                on_progress(analysis)
            return self.request("GET", f"{path}/result", patient=True).json()
        finally:
            self.request("DELETE", path)

    def analyses(self) -> list[AnalysisSummary]:
        """Newest first."""
        return TypeAdapter(list[AnalysisSummary]).validate_json(self.request("GET", "/v1/analyses").content)

    def request(self, method: str, path: str, patient: bool = False, **options: Any) -> httpx.Response:
        """`send`, until a 503 has passed. One that may be repeated can be `patient` with other faults."""
        when = may_pass if patient else is_outage
        return with_retries(lambda: self.send(method, path, **options), self.patience_s, when)

    def send(self, method: str, path: str, **options: Any) -> httpx.Response:
        """Once. Raises a `Refusal`, with its `status`."""
        try:
            response = self._http.request(method, path, **options)
        except httpx.TransportError as error:
            advice = (
                "if you trust its certificate, name that file in SSL_CERT_FILE"
                if "CERTIFICATE_VERIFY_FAILED" in str(error)
                else "is `surglake serve` running there?"
            )
            cause = re.sub(r"^\[Errno -?\d+\] ", "", str(error)) or "no answer"
            raise Unreachable(f"Cannot reach {self._server} ({cause}): {advice}") from error
        if response.is_success:
            return response
        if response.status_code == 401:
            problem = "did not accept the token" if "Authorization" in self._http.headers else "needs a token"
            raise Refusal(
                401, f"{self._server} {problem}: set {TOKEN_VARIABLE} to the one it was started with"
            )
        is_json = response.headers.get("content-type") == "application/json"
        detail = response.json().get("detail") if is_json else None
        raise Refusal(
            response.status_code,
            detail or f"{self._server} answered {response.status_code} {response.reason_phrase}",
        )

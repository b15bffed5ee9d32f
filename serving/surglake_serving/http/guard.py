"""Who may ask, and how much: checked before any route sees a request."""

import os
import secrets
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from surglake_schemas.http import TOKEN_VARIABLE, Refusal
from surglake_schemas.settings.serve import ServeSettings
from surglake_serving import review
from surglake_serving.loopback import is_loopback
from surglake_serving.refusals import refuse

UPLOAD_PATH = "/v1/analyses"
DOCS_ASSETS = "/docs/assets"
_PUBLIC = ("/healthz", "/docs", "/openapi.json")
_POLICY_VIOLATION = 1008


def read_token() -> str | None:
    """From the environment only: arguments and Serve's configuration are shown to others."""
    return os.environ.get(TOKEN_VARIABLE, "").strip() or None


def _authority(url: str) -> tuple[str | None, int | None]:
    try:
        parts = urlsplit(url)
        return parts.hostname, parts.port
    except ValueError:
        return None, None


class Guard:
    def __init__(self, app: ASGIApp, settings: ServeSettings, token: str | None) -> None:
        self._app, self._settings, self._token = app, settings, token
        self._open = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
            return
        headers = Headers(scope=scope)
        limit_mb = (
            self._settings.max_upload_mb if scope["path"] == UPLOAD_PATH else self._settings.max_body_mb
        )
        too_large, unread = f"The body is larger than the limit of {limit_mb:g} MB", limit_mb * 1e6
        try:
            self._check_caller(scope, headers)
            if (length := headers.get("content-length", "")).isdecimal() and float(length) > unread:
                raise Refusal(413, too_large)
            if self._open >= self._settings.max_requests and scope["path"] != "/healthz":
                raise Refusal(429, f"The limit of {self._settings.max_requests} open requests is reached")
        except Refusal as refusal:
            if scope["type"] == "http":
                await refuse(refusal.status, refusal.detail)(scope, receive, send)
            else:
                await send(
                    {"type": "websocket.close", "code": _POLICY_VIOLATION, "reason": refusal.detail[:100]}
                )
            return

        async def counted() -> Message:
            nonlocal unread
            message = await receive()
            unread -= len(message.get("body", b""))
            if unread < 0:
                raise HTTPException(413, too_large)
            return message

        self._open += 1
        try:
            await self._app(scope, counted, send)
        finally:
            self._open -= 1

    def _check_caller(self, scope: Scope, headers: Headers) -> None:
        path, host = scope["path"], _authority(f"//{headers.get('host', '')}")
        is_public = path in _PUBLIC or path.startswith(f"{DOCS_ASSETS}/") or review.is_public(path)
        # A page that points its own name at 127.0.0.1 still sends that name. It cannot send a token.
        if self._token is None and not (
            is_loopback(host[0]) and is_loopback((scope.get("client") or [None])[0])
        ):
            raise Refusal(
                403, f"Without {TOKEN_VARIABLE}, the server answers only its own machine, as localhost"
            )
        # Browsers send no Origin for an image or a link, but say where it came from.
        is_foreign = headers.get("sec-fetch-site") in ("cross-site", "same-site") and not is_public
        if is_foreign or ("origin" in headers and _authority(headers["origin"]) != host):
            raise Refusal(403, "Pages from another origin may not use this server")
        if self._token is not None and not is_public:
            scheme, _, given = headers.get("authorization", "").partition(" ")
            if scheme.lower() != "bearer":
                raise Refusal(401, f"Send the server's {TOKEN_VARIABLE} as `Authorization: Bearer TOKEN`")
            if not secrets.compare_digest(given.strip().encode(), self._token.encode()):
                raise Refusal(401, f"That token is wrong: it is not the server's {TOKEN_VARIABLE}")

"""Who is asking, and how much: checked before any route sees a request."""

from urllib.parse import urlsplit

from starlette import status
from starlette.datastructures import Headers, QueryParams
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from surglake_schemas.http import Refusal
from surglake_schemas.settings.serve import ServeSettings
from surglake_serving.access import CALLER, Caller, action_of, is_public
from surglake_serving.http.access_writer import AccessWriter
from surglake_serving.http.accounts import Accounts, Revoked
from surglake_serving.loopback import is_loopback
from surglake_serving.refusals import refuse

UPLOAD_PATH = "/v1/analyses"


def _authority(url: str) -> tuple[str | None, int | None]:
    try:
        parts = urlsplit(url)
        return parts.hostname, parts.port
    except ValueError:
        return None, None


def _asks_to_reveal(scope: Scope) -> bool:
    """By every spelling of true that a route would take."""
    return QueryParams(scope["query_string"]).get("reveal", "").lower() in (
        "1",
        "on",
        "t",
        "true",
        "y",
        "yes",
    )


def _refusing(scope: Scope, refusal: Refusal) -> ASGIApp:
    if scope["type"] == "http":
        return refuse(refusal.status, refusal.detail)
    return WebSocketClose(status.WS_1008_POLICY_VIOLATION, refusal.detail[:100])


class Guard:
    def __init__(self, app: ASGIApp, settings: ServeSettings, accounts: Accounts, log: AccessWriter) -> None:
        self._app, self._settings, self._accounts, self._log = app, settings, accounts, log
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
            scope[CALLER] = await self._caller(scope, headers)
            if (length := headers.get("content-length", "")).isdecimal() and float(length) > unread:
                raise Refusal(413, too_large)
            if self._open >= self._settings.max_requests and scope["path"] != "/healthz":
                raise Refusal(429, f"The limit of {self._settings.max_requests} open requests is reached")
        except Refusal as refusal:
            await _refusing(scope, refusal)(scope, receive, send)
            return

        async def checked() -> Message:
            nonlocal unread
            message = await receive()
            unread -= len(message.get("body", b""))
            if unread < 0:
                raise HTTPException(413, too_large)
            if message["type"] == "websocket.receive":
                try:
                    await self._caller(scope, headers)  # A socket may outlive its token.
                except Refusal as refusal:
                    await _refusing(scope, refusal)(scope, receive, send)
                    return {"type": "websocket.disconnect", "code": status.WS_1008_POLICY_VIOLATION}
            return message

        async def noted(message: Message) -> None:
            if message["type"] == "http.response.start" and scope[CALLER] is not None:
                self._note(scope, message)
            await send(message)

        self._open += 1
        try:
            await self._app(scope, checked, noted)
        finally:
            self._open -= 1

    async def _caller(self, scope: Scope, headers: Headers) -> Caller | None:
        """None where anybody may ask."""
        path, host = scope["path"], _authority(f"//{headers.get('host', '')}")
        # Browsers send no Origin for an image or a link, but say where it came from.
        is_foreign = headers.get("sec-fetch-site") in ("cross-site", "same-site") and not is_public(path)
        if is_foreign or ("origin" in headers and _authority(headers["origin"]) != host):
            raise Refusal(403, "Pages from another origin may not use this server")
        if is_public(path):
            return None
        # A page that points its own name at 127.0.0.1 still sends that name. It cannot send a token.
        is_local = is_loopback(host[0]) and is_loopback((scope.get("client") or [None])[0])
        is_frame = path.startswith("/v1/streams/") and path.endswith("/frames")
        try:
            return await self._accounts.caller(headers, is_local=is_local, is_frame=is_frame)
        except Revoked as revoked:
            self._log.note(revoked.holder, "refused", scope)
            raise

    def _note(self, scope: Scope, response: Message) -> None:
        if response["status"] == status.HTTP_403_FORBIDDEN:
            self._log.note(scope[CALLER], "refused", scope)
        elif response["status"] < 300 and (action := action_of(scope)):
            is_file = Headers(raw=response["headers"]).get("content-disposition", "").startswith("attachment")
            self._log.note(scope[CALLER], "downloaded" if is_file else action, scope)
            if _asks_to_reveal(scope):
                self._log.note(scope[CALLER], "revealed", scope)

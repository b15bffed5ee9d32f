"""Who a request is from: a named token's holder, a proxy's user, the shared token, or this machine."""

import asyncio
import logging
import math
import os
import secrets
import time
from concurrent.futures import ThreadPoolExecutor

from starlette.datastructures import Headers

from surglake.lake import Lake
from surglake.lake.tokens import Token, account_name, all_tokens, token_hash
from surglake_schemas.access import INCLUDED, ROLE_HEADER, ROLES, USER_HEADER
from surglake_schemas.errors import UsageError
from surglake_schemas.http import TOKEN_VARIABLE, Refusal
from surglake_serving.access import Caller

FRAME_TRUST_S = 2.0
"""A frame is checked against tokens that were read this recently, so that it need not wait for the lake."""
_REREAD_AFTER_S = 0.5
_PATIENCE_S = 2.0
_log = logging.getLogger("surglake.serving")


def read_token() -> str | None:
    """From the environment only: arguments and Serve's configuration are shown to others."""
    return os.environ.get(TOKEN_VARIABLE, "").strip() or None


class Revoked(Refusal):
    def __init__(self, token: Token) -> None:
        super().__init__(401, "That token was revoked")
        self.holder = Caller(token.name, token.role)


class Accounts:
    def __init__(self, lake: Lake, shared_token: str | None) -> None:
        self._shared, self._named = shared_token, _NamedTokens(lake)

    async def caller(self, headers: Headers, *, is_local: bool, is_frame: bool) -> Caller:
        scheme, _, given = headers.get("authorization", "").partition(" ")
        given = given.strip() if scheme.lower() == "bearer" else ""
        if self._shared is not None and secrets.compare_digest(given.encode(), self._shared.encode()):
            return Caller(TOKEN_VARIABLE, "admin", has_account=False)
        if self._shared is not None and not given:
            raise _no_token()
        named = await self._named.read(FRAME_TRUST_S if is_frame else 0)
        if self._shared is None and not named:
            if not is_local:
                raise Refusal(
                    403,
                    f"Without {TOKEN_VARIABLE} or named tokens, the server answers only its own machine, "
                    "as localhost",
                )
            return Caller("localhost", "admin", has_account=False)
        if not given:
            raise _no_token()
        if (token := named.get(token_hash(given))) is None:
            raise Refusal(
                401, f"That token is wrong: it is no named token, nor the server's {TOKEN_VARIABLE}"
            )
        if token.revoked_at is not None:
            raise Revoked(token)
        return _user_of_proxy(token, headers) if token.is_proxy else Caller(token.name, token.role)


def _no_token() -> Refusal:
    return Refusal(
        401, f"Send your token, or the server's {TOKEN_VARIABLE}, as `Authorization: Bearer TOKEN`"
    )


def _user_of_proxy(proxy: Token, headers: Headers) -> Caller:
    """A header that comes twice was added to the browser's own, and not put in its place."""
    users, roles = headers.getlist(USER_HEADER), headers.getlist(ROLE_HEADER) or [proxy.role]
    try:
        [user] = users
        name = account_name(user.encode("latin-1").decode())
    except (ValueError, UsageError):
        raise Refusal(403, f"The proxy must name the user in one {USER_HEADER} header, in UTF-8") from None
    for role in ROLES:
        if [role] == roles and role in INCLUDED[proxy.role]:
            return Caller(name, role)
    raise Refusal(403, f"This proxy's {ROLE_HEADER} must be one of: {', '.join(INCLUDED[proxy.role])}")


class _NamedTokens:
    """While the lake is slow or away, the tokens that were last read stand: surgeries go on."""

    def __init__(self, lake: Lake) -> None:
        self._lake, self._thread = lake, ThreadPoolExecutor(1)
        self._known: dict[str, Token] | None = None
        self._reading: asyncio.Task[None] | None = None
        self._read_at = self._began_at = -math.inf
        self._fault: str | None = None

    async def read(self, max_age_s: float) -> dict[str, Token]:
        """By hash."""
        asked_at = time.monotonic()
        if asked_at - self._read_at > _REREAD_AFTER_S:
            self._begin()
        while self._read_at < asked_at - max_age_s:
            reading = self._begin()
            left_s = 0 if self._fault else self._began_at + _PATIENCE_S - time.monotonic()
            await asyncio.wait([reading], timeout=None if self._known is None else max(0, left_s))
            if self._fault or not reading.done():
                break
        if self._known is None:
            raise Refusal(503, "The lake's tokens cannot be read: the server's log has the details")
        return self._known

    def _begin(self) -> asyncio.Task[None]:
        if self._reading is None or self._reading.done():
            self._began_at = time.monotonic()
            self._reading = asyncio.create_task(self._read())
        return self._reading

    async def _read(self) -> None:
        try:
            tokens = await asyncio.get_running_loop().run_in_executor(self._thread, all_tokens, self._lake)
        except Exception as error:
            if not self._fault:
                _log.warning("Cannot look for new or revoked tokens: %s", error)
            self._fault = str(error)
            return
        known = self._known or {}
        # Nothing is forgotten: a lake without its disk looks empty, and a repaired table may be an older one.
        revoked = {digest: token for digest, token in known.items() if token.revoked_at}
        self._known = known | {token.token_hash: token for token in tokens} | revoked
        self._read_at, self._fault = self._began_at, None

"""What a route asks of its caller, and what the access log says of it.

A route is for admins alone unless it declares other roles with `needs`. The one exception is a GET of the
review page's API, which is for viewers.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, Any, TypeVar

from fastapi import Depends, WebSocketException, status
from starlette.requests import HTTPConnection
from starlette.types import Scope

from surglake_schemas.access import INCLUDED, Action, Role
from surglake_schemas.http import Refusal

Endpoint = TypeVar("Endpoint", bound=Callable[..., Any])
CALLER = "surglake.caller"
"""The key under which the guard puts a request's `Caller` in its scope."""
DOCS_ASSETS = "/docs/assets"
_PUBLIC = ("/", "/healthz", "/docs", "/openapi.json")
_PUBLIC_FOLDERS = ("/docs/", "/review/assets/")
_PAGE_API = "/review/api/"


@dataclass
class Caller:
    """Who sent one request, and what it has touched."""

    name: str
    role: Role
    has_account: bool = True
    """False for the shared token and for loopback, whose `name` is no person's."""
    videos: list[tuple[str, str]] = field(default_factory=list)
    item: str | None = None
    """The stream or analysis, if the path does not name it."""

    def author(self, typed: str) -> str:
        return self.name if self.has_account else typed

    def saw(self, dataset: str, video_id: str) -> None:
        """For a video that the query does not name."""
        self.videos.append((dataset, video_id))


async def _caller(connection: HTTPConnection) -> Caller:
    """A router that is mounted without the guard knows nobody."""
    return connection.scope.get(CALLER) or Caller("unknown", "view", has_account=False)


Called = Annotated[Caller, Depends(_caller)]


def needs(*roles: Role) -> Callable[[Endpoint], Endpoint]:
    """Open a route to each of these roles, and to those that include one."""
    return _marked(roles=roles)


def logged_as(action: Action | None) -> Callable[[Endpoint], Endpoint]:
    """Replace the word that `action_of` would choose. None is for a route that shows nobody's data."""
    return _marked(action=action)


def _marked(**marks: object) -> Callable[[Endpoint], Endpoint]:
    def mark(endpoint: Endpoint) -> Endpoint:
        vars(endpoint).update(marks)
        return endpoint

    return mark


def is_public(path: str) -> bool:
    """These hold no data, and the page must load before it can ask for a token."""
    return path in _PUBLIC or path.startswith(_PUBLIC_FOLDERS)


def _reads(scope: Scope) -> bool:
    return scope.get("method") in ("GET", "HEAD")


def _roles_of(scope: Scope) -> tuple[Role, ...]:
    is_for_viewers = _reads(scope) and scope["path"].startswith(_PAGE_API)
    return getattr(scope["endpoint"], "roles", ("view",) if is_for_viewers else ("admin",))


def action_of(scope: Scope) -> Action | None:
    """Of a request that was carried out."""
    roles = _roles_of(scope)
    usual: Action = "viewed" if _reads(scope) or "view" in roles else "changed"
    return getattr(
        scope["endpoint"], "action", "labelled" if usual == "changed" and "label" in roles else usual
    )


async def authorise(connection: HTTPConnection) -> None:
    """A dependency of the whole application, so that no route can leave it out."""
    scope = connection.scope
    if is_public(scope["path"]):
        return
    caller: Caller = scope[CALLER]
    if not set(roles := _roles_of(scope)) & set(INCLUDED[caller.role]):
        reason = f"That needs the role {' or '.join(roles)}, and yours is {caller.role}"
        if scope["type"] == "websocket":
            raise WebSocketException(status.WS_1008_POLICY_VIOLATION, reason)
        raise Refusal(403, reason)

"""Who may do what on a server, and the words of the access log."""

from typing import Literal, get_args

Role = Literal["view", "label", "stream", "admin"]
ROLES: tuple[Role, ...] = get_args(Role)
INCLUDED: dict[Role, tuple[Role, ...]] = {
    "view": ("view",),
    "label": ("view", "label"),
    "stream": ("stream",),
    "admin": ROLES,
}
"""For each role, those whose routes it may use."""

Action = Literal[
    "viewed",
    "revealed",
    "downloaded",
    "labelled",
    "streamed",
    "closed",
    "uploaded",
    "deleted",
    "changed",
    "refused",
    "promoted",
    "rolled_back",
    "redacted",
    "erased",
    "granted",
    "revoked",
]
USER_HEADER, ROLE_HEADER = "X-Forwarded-User", "X-Forwarded-Role"
"""Read only from a caller whose token is a proxy's."""

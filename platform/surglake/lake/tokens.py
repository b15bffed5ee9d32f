"""Named tokens. The lake keeps only their hashes, and keeps those of revoked ones too."""

import hashlib
import secrets
import unicodedata
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING

import pyarrow as pa

from surglake.lake.access_log import log_access
from surglake.lake.rows import Key, Row
from surglake_schemas.access import ROLES, Role
from surglake_schemas.errors import UsageError
from surglake_schemas.tables import TOKENS

if TYPE_CHECKING:
    from surglake.lake import Lake

_LONGEST_NAME = 200


@dataclass(frozen=True)
class Token:
    token_hash: str
    name: str
    role: Role
    is_proxy: bool
    """Its holder is a reverse proxy, and is believed about who the user is."""
    created_at: datetime
    revoked_at: datetime | None = None


def token_hash(secret: str) -> str:
    """A token is 256 random bits, so a slow hash would add nothing."""
    return hashlib.sha256(secret.encode()).hexdigest()


def account_name(text: str) -> str:
    name = unicodedata.normalize("NFC", " ".join(text.split()))
    if not 0 < len(name) <= _LONGEST_NAME or any(unicodedata.category(c) in ("Cc", "Cs") for c in name):
        raise UsageError(f"A name is one line of text, of 1 to {_LONGEST_NAME} characters")
    return name


def all_tokens(lake: "Lake") -> list[Token]:
    """Oldest first, with the revoked ones."""
    return _tokens(lake.rows.read(TOKENS))


def create_token(lake: "Lake", name: str, role: Role, *, is_proxy: bool = False) -> str:
    """Returns the token, which cannot be had again."""
    if role not in ROLES:
        raise UsageError(f"There is no role {role!r} (roles: {', '.join(ROLES)})")
    secret = f"surglake_{secrets.token_urlsafe(32)}"
    new = Token(token_hash(secret), account_name(name), role, is_proxy, datetime.now(UTC))

    def decide(rows: pa.Table) -> tuple[list[Row], list[Key]]:
        if held := _held_by(new.name, rows):
            raise UsageError(f"{held[0].name!r} has a token already: revoke it first, or use another name")
        return [asdict(new)], []

    lake.rows.transact(TOKENS, decide)
    log_access(lake, "granted", item=f"{new.name} ({role})")
    return secret


def revoke_token(lake: "Lake", name: str) -> Token:
    rows, name = lake.rows.read(TOKENS), account_name(name)
    if not (held := _held_by(name, rows)):
        names = ", ".join(token.name for token in _tokens(rows) if token.revoked_at is None) or "nobody"
        raise UsageError(f"{name!r} has no token (tokens are held by: {names})")
    revoked = replace(held[0], revoked_at=datetime.now(UTC))
    lake.rows.replace(TOKENS, [asdict(revoked)])
    log_access(lake, "revoked", item=f"{revoked.name} ({revoked.role})")
    return revoked


def _tokens(rows: pa.Table) -> list[Token]:
    return [Token(**row) for row in rows.sort_by("created_at").to_pylist()]


def _held_by(name: str, rows: pa.Table) -> list[Token]:
    return [t for t in _tokens(rows) if t.revoked_at is None and t.name.casefold() == name.casefold()]

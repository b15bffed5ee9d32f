"""What the routes share: ids, and raw bodies."""

import asyncio
import secrets
from collections.abc import AsyncIterator
from typing import Annotated, Any

from fastapi import Query, Request

from surglake_schemas.http import Problem, Refusal

STALLED_BODY_S = 60
PROBLEMS: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": Problem, "description": "Refused; `detail` names the cause. After a 429, try again"},
    503: {"model": Problem, "description": "A replica or the lake does not answer: try again"},
}
ModelName = Annotated[str | None, Query(max_length=200, description="Needed if several are served")]


def new_id() -> str:
    return secrets.token_hex(16)


def raw_body(*media_types: str) -> dict[str, Any]:
    """For the OpenAPI document. The bytes themselves decide the format, whatever the header says."""
    content = {media_type: {"schema": {"type": "string", "format": "binary"}} for media_type in media_types}
    return {"requestBody": {"required": True, "content": content}}


async def chunks(request: Request) -> AsyncIterator[bytes]:
    if request.headers.get("content-type", "").startswith("multipart/"):
        raise Refusal(415, "Send the file's bytes as the body, not a form (curl: --data-binary @FILE)")
    body = request.stream()
    try:
        while chunk := await asyncio.wait_for(anext(body), STALLED_BODY_S):
            yield chunk
    except TimeoutError:
        raise Refusal(408, f"No more of the body came for {STALLED_BODY_S} s") from None

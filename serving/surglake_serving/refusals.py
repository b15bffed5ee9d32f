"""How an error becomes a status, and a status a response."""

from fastapi.exceptions import RequestValidationError
from starlette.requests import ClientDisconnect
from starlette.responses import JSONResponse, Response

from surglake.lake.labels import LabelConflict
from surglake.video.images import TooManyPixels
from surglake_schemas.http import Refusal

_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}, 503: {"Retry-After": "1"}}


def as_refusal(error: Exception) -> Refusal:
    match error:
        case Refusal():
            return error
        case RequestValidationError():
            problems = (f"{'.'.join(map(str, found['loc']))}: {found['msg']}" for found in error.errors()[:5])
            return Refusal(422, "; ".join(problems))
        case ClientDisconnect():
            return Refusal(400, "The body was cut off")
        case LabelConflict():
            return Refusal(409, str(error))
        case TooManyPixels():
            return Refusal(413, str(error))
        case OSError():
            return Refusal(503, f"The lake cannot be used: {error}")
    return Refusal(422, str(error))


def refuse(status: int, detail: str) -> Response:
    # A lone surrogate from the request could not be encoded.
    return JSONResponse({"detail": detail.encode(errors="replace").decode()}, status, _HEADERS.get(status))

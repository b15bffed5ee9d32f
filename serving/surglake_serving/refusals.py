"""How an error becomes a status and a sentence, and those a response."""

from collections.abc import Mapping
from typing import Any

from fastapi.exceptions import RequestValidationError
from starlette.requests import ClientDisconnect
from starlette.responses import JSONResponse, Response

from surglake.lake.labels import LabelConflict
from surglake.video.images import TooManyPixels
from surglake_schemas.errors import DamagedModel, ErasedError, StorageError
from surglake_schemas.http import Refusal

UNEXPECTED = "The server met an error that it did not expect: its log has the details"
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}, 503: {"Retry-After": "1"}}
_NOT_AN_OBJECT = "must be a JSON object, sent with `Content-Type: application/json`"
_RULES = {
    "missing": "is missing",
    "extra_forbidden": "is not a field of this request",
    "json_invalid": "is not valid JSON",
    "model_type": _NOT_AN_OBJECT,
    "model_attributes_type": _NOT_AN_OBJECT,
    "dict_type": "must be a JSON object",
    "list_type": "must be a list",
    "tuple_type": "must be a list",
    "too_long": "may have at most {max_length} items",
    "too_short": "must have at least {min_length} items",
    "string_type": "must be text",
    "string_unicode": "must be text in UTF-8",
    "string_too_short": "must not be blank",
    "string_too_long": "may have at most {max_length} characters",
    "string_pattern_mismatch": "must be one line of text, with no tab or other control character",
    "float_type": "must be a number",
    "float_parsing": "must be a number",
    "finite_number": "must be a finite number",
    "int_type": "must be a whole number",
    "int_parsing": "must be a whole number",
    "int_from_float": "must be a whole number",
    "bool_type": "must be true or false",
    "bool_parsing": "must be true or false",
    "greater_than": "must be more than {gt:g}",
    "greater_than_equal": "must be at least {ge:g}",
    "less_than": "must be less than {lt:g}",
    "less_than_equal": "must be at most {le:g}",
    "literal_error": "must be {expected}",
    "value_error": "is not valid: {error}",
}
"""By pydantic's type of error."""


def as_refusal(error: Exception) -> Refusal:
    match error:
        case Refusal():
            return error
        case RequestValidationError():
            return Refusal(422, "; ".join(dict.fromkeys(map(_in_words, error.errors()[:5]))))
        case ClientDisconnect():
            return Refusal(400, "The body was cut off")
        case LabelConflict() | ErasedError() | DamagedModel():
            return Refusal(409, str(error))
        case TooManyPixels():
            return Refusal(413, str(error))
        case StorageError():
            return Refusal(503, str(error))
        case OSError():
            return Refusal(503, f"The lake cannot be used: {error.strerror or error}")
    return Refusal(422, str(error))


def refuse(status: int, detail: str) -> Response:
    # A lone surrogate from the request could not be encoded.
    return JSONResponse({"detail": detail.encode(errors="replace").decode()}, status, _HEADERS.get(status))


def _in_words(problem: Mapping[str, Any]) -> str:
    """Such as "Value 3 of item 1 of `segments` must not be blank"."""
    path = [] if problem["type"] == "json_invalid" else problem["loc"][1:]
    steps = [f"item {step + 1}" if isinstance(step, int) else f"`{step}`" for step in reversed(path)]
    if len(steps) > 1 and all(isinstance(step, int) for step in path[-2:]):
        steps[0] = steps[0].replace("item", "value")
    subject = " of ".join(steps) or "the body"
    rule = _RULES.get(problem["type"], "is not valid").format(**problem.get("ctx", {}))
    return f"{subject[0].upper()}{subject[1:]} {rule}"

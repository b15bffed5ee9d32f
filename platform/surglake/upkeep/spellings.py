"""Finding an identifier in a text, however its letters are cased and its parts are joined."""

import re
import unicodedata
from collections.abc import Iterable

_PART = re.compile(r"\d+|[^\W\d_]+")
_TELLING_LENGTH = 5


def is_telling(identifier: str) -> bool:
    """A short one, such as 17, turns up in many a text that has nothing to do with it."""
    return sum(map(len, _PART.findall(identifier))) >= _TELLING_LENGTH


def pattern_of(identifiers: Iterable[str]) -> re.Pattern[str]:
    """`P-017` is found in `or3_p17.mp4`, but not in `P-0172` or `step17`."""

    def spelt(identifier: str) -> str:
        parts = _PART.findall(unicodedata.normalize("NFC", identifier))
        return r"[\W_]{0,3}".join(
            f"0*{part.lstrip('0')}" if part.strip("0") and part.isdigit() else part for part in parts
        )

    choices = sorted(filter(None, set(map(spelt, identifiers))), key=len, reverse=True)
    return re.compile(rf"(?<![^\W_])(?:{'|'.join(choices) or '(?!)'})(?![^\W_])", re.IGNORECASE)

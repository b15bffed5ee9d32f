"""CSV that a spreadsheet opens without running anything in it."""

import csv
import io
from collections.abc import Iterable

_FORMULA_STARTS = ("=", "+", "-", "@")


def as_text(value: object) -> object:
    """Put an apostrophe before text that a spreadsheet would take for a formula. Numbers pass unchanged."""
    if isinstance(value, str) and (
        value.lstrip().startswith(_FORMULA_STARTS) or value.startswith(("\t", "\r"))
    ):
        return f"'{value}"
    return value


def csv_text(rows: Iterable[Iterable[object]], delimiter: str = ",") -> str:
    """The header is a row like any other, since it may hold names too."""
    out = io.StringIO()
    csv.writer(out, delimiter=delimiter, lineterminator="\n").writerows(map(as_text, row) for row in rows)
    return out.getvalue()

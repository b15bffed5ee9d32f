"""CSV that a spreadsheet opens without running anything in it."""

import csv
from collections.abc import Iterable
from types import SimpleNamespace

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
    lines: list[str] = []
    # The writer quotes a lone carriage return only while its own line ending, CRLF, holds one.
    csv.writer(SimpleNamespace(write=lines.append), delimiter=delimiter).writerows(
        map(as_text, row) for row in rows
    )
    return "".join(f"{line[:-2]}\n" for line in lines)

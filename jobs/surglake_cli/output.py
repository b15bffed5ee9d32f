"""Results go to stdout, as text or JSON. Everything else goes to stderr."""

import json
import os
import re
import shlex
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from surglake_cli.flags import with_flags
from surglake_cli.options import DEFAULT_LAKE

Rows = Sequence[Mapping[str, Any]]


def emit(result: Any, as_json: bool, *text: str | Rows) -> None:
    """Print `result` as JSON, or else each piece of `text`: a line, or rows as a table."""
    if as_json:
        from pydantic_core import to_jsonable_python

        plain = to_jsonable_python(result, bytes_mode="base64", inf_nan_mode="null", fallback=_from_numpy)
        print(json.dumps(plain, indent=2))
        return
    for piece in text:
        if piece:
            print(_printable(piece) if isinstance(piece, str) else table(piece))


def next_step(lake: str, *words: str) -> None:
    """Name the command to run next, ready to paste."""
    implied = os.environ.get("SURGLAKE_LAKE", DEFAULT_LAKE)
    command = ["surglake", *words, *([] if lake == implied else ["--lake", lake])]
    print(f"Next: {_printable(' '.join(map(_quoted, command)))}", file=sys.stderr)


def _quoted(word: str) -> str:
    """SQL is full of single quotes, and reads better in double ones where the shell leaves it alone."""
    return f'"{word}"' if "'" in word and not re.search(r'["$`\\!]', word) else shlex.quote(word)


def _from_numpy(value: Any) -> Any:
    return value.tolist()


def _printable(text: str) -> str:
    """A name from a file must not be able to drive the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\N{REPLACEMENT CHARACTER}", text)


def _cell(value: Any) -> str:
    if isinstance(value, bytes):
        return f"<{len(value)} bytes>"
    if isinstance(value, float):
        return f"{value:.4f}".rstrip("0").rstrip(".") if abs(value) >= 0.001 else f"{value:.3g}"
    if isinstance(value, list):
        return ", ".join([*map(_cell, value[:12]), *(["..."] if len(value) > 12 else [])])
    return "" if value is None else _printable(str(value)).replace("\n", " ")


def table(rows: Rows) -> str:
    names = list(dict.fromkeys(name for row in rows for name in row))
    cells = [list(map(_cell, names)), *([_cell(row.get(name)) for name in names] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in cells)


def exit_if_failed(failed: Mapping[str, str]) -> None:
    """A partial failure is a failure: name each video, and exit with 1."""
    for video_id, why in failed.items():
        print(_printable(f"Failed: {video_id}: {with_flags(why)}"), file=sys.stderr)
    if failed:
        sys.exit(1)

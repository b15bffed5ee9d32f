"""A video's name in the messages that other rows hold. It must go when the video is erased or renamed."""

import re
from collections.abc import Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from surglake.lake.rows import Row

MESSAGE_COLUMNS = ("error", "warning", "warnings")


class Mentions:
    def __init__(self, stand_ins: Mapping[str, str]) -> None:
        """`stand_ins` gives, for each name, what is to be said in its place."""
        self._stand_ins = stand_ins
        names = "|".join(map(re.escape, sorted(filter(None, stand_ins), key=len, reverse=True)))
        self._pattern = re.compile(rf"(?<![\w\[])(?:{names or '(?!)'})(?!\w)")

    def are_in(self, rows: pa.Table) -> bool:
        columns = (rows[name] for name in MESSAGE_COLUMNS if name in rows.column_names)
        flat = (pc.list_flatten(column) if pa.types.is_list(column.type) else column for column in columns)
        return any(
            text and self._pattern.search(text) for texts in flat for text in texts.unique().to_pylist()
        )

    def replaced_in(self, row: Row) -> Row:
        return {**row, **{name: self._replaced(row[name]) for name in MESSAGE_COLUMNS if name in row}}

    def _replaced(self, message: Any) -> Any:
        if isinstance(message, list):
            return [self._replaced(text) for text in message]
        return message and self._pattern.sub(lambda match: self._stand_ins[match[0]], message)


def of_erased(names: list[str]) -> Mentions:
    return Mentions(dict.fromkeys(names, "[erased]"))

"""The small tables. Their files hold many videos and are rewritten on change; the log gets no statistics."""

import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from surglake.lake.delta import Change, DataFile, Log
from surglake_schemas.tables import Table

Row = Mapping[str, Any]
Key = tuple[Any, ...]

_FULL_FILE_BYTES = 256 * 1024
"""A commit absorbs any smaller file, so that files stay few and a rewrite stays cheap."""


class Rows:
    def __init__(self, log: Callable[[Table], Log]) -> None:
        self._log = log
        self._contents: dict[str, dict[str, pa.Table]] = {}

    def read(self, table: Table, version: int | None = None, **equals: object) -> pa.Table:
        """The rows whose columns have the given values; None matches everything."""
        rows = self._join(table, self._log(table).files(version))
        for column, value in equals.items():
            if value is not None:
                rows = rows.filter(pc.equal(rows[column], value))
        return rows

    def replace(self, table: Table, rows: Sequence[Row], clear: Iterable[Key] = ()) -> None:
        """Put `rows` in place of those that share their `table.keys`, and drop the keys in `clear`."""
        cleared = list(clear)
        if rows or cleared:
            self.transact(table, lambda _: (rows, cleared))

    def transact(
        self, table: Table, decide: Callable[[pa.Table], tuple[Sequence[Row], Iterable[Key]]]
    ) -> None:
        """`replace(*decide(all current rows))`, with no other write in between. `decide` may be run again."""

        def rewrite(files: list[DataFile]) -> Change:
            rows, clear = decide(self._join(table, files))
            keys = {*clear, *(tuple(row[name] for name in table.keys) for row in rows)}
            wanted = pa.array([_SEPARATOR.join(key) for key in keys], pa.string())
            kept, removed, changed = [], [], bool(rows)
            for file, content in zip(files, self._load(table, files), strict=True):
                joined = pc.binary_join_element_wise(*(content[name] for name in table.keys), _SEPARATOR)
                rest = content.filter(pc.invert(pc.is_in(joined, wanted)))
                changed |= len(rest) < len(content)
                if len(rest) < len(content) or file.size < _FULL_FILE_BYTES:
                    kept.append(rest)
                    removed.append(file)
            if not changed:
                return [], []
            merged = pa.concat_tables([*kept, pa.Table.from_pylist(list(rows), table.schema)])
            return ([self.write(table, merged)] if len(merged) else []), removed

        self._log(table).commit(rewrite)

    def write(self, table: Table, rows: pa.Table) -> DataFile:
        """A new file, not yet committed."""
        path = f"{uuid.uuid4().hex}.parquet"
        with (self._log(table).location / path).create() as file:
            pq.write_table(rows, file, compression="zstd")
            return DataFile(path, file.tell(), len(rows))

    def _join(self, table: Table, files: list[DataFile]) -> pa.Table:
        return pa.concat_tables([table.schema.empty_table(), *self._load(table, files)])

    def _load(self, table: Table, files: list[DataFile]) -> list[pa.Table]:
        # Files never change, so each is read once for as long as the table lists it.
        known, folder = self._contents.get(table.name, {}), self._log(table).location
        contents = {
            file.path: known[file.path]
            if file.path in known
            else pq.ParquetFile(pa.BufferReader((folder / file.path).read_bytes())).read().cast(table.schema)
            for file in files
        }
        self._contents[table.name] = contents
        return list(contents.values())


_SEPARATOR = "\x00"

"""The small tables. Their files hold many videos and are rewritten on change; the log gets no statistics."""

import io
import uuid
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from surglake.lake.delta import Change, DataFile, Log
from surglake.lake.parquet import read_parquet, with_columns
from surglake_schemas.tables import Table

Row = Mapping[str, Any]
Key = tuple[Any, ...]

_FULL_FILE_BYTES = 256 * 1024
"""A commit absorbs any smaller file, so that files stay few and a rewrite stays cheap."""
_MOST_SMALL_FILES = 32
_COMPACT_FILE_BYTES = 4 * 1024 * 1024
_SEPARATOR = "\x00"


class Rows:
    def __init__(self, log: Callable[[Table], Log], refuse_erased: Callable[[Iterable[Row]], None]) -> None:
        self._log, self._refuse_erased = log, refuse_erased
        self._contents: dict[str, dict[str, pa.Table]] = {}

    def read(self, table: Table, version: int | None = None, **equals: object) -> pa.Table:
        """The rows whose columns have the given values; None matches everything."""
        log = self._log(table)
        join = partial(self._join, table)
        rows = log.read(join) if version is None else join(log.files(version))
        for column, value in equals.items():
            if value is not None:
                rows = rows.filter(pc.equal(rows[column], value))
        return rows

    def replace(self, table: Table, rows: Sequence[Row], clear: Iterable[Key] = ()) -> None:
        """Put `rows` in place of those that share their `table.keys`, and drop the keys in `clear`."""
        cleared = list(clear)
        if rows or cleared:
            self.transact(table, lambda _: (rows, cleared))

    def append(self, table: Table, rows: Sequence[Row]) -> None:
        """For a table that only grows. Old versions keep their files, so small ones are seldom merged."""
        new = pa.Table.from_pylist(list(rows), table.schema)

        def add(files: list[DataFile]) -> Change:
            small = [file for file in files if file.size < _FULL_FILE_BYTES]
            absorbed = small if len(small) >= _MOST_SMALL_FILES else []
            return [self._write(table, pa.concat_tables([self._join(table, absorbed), new]))], absorbed

        self._commit(table, add)

    def transact(
        self, table: Table, decide: Callable[[pa.Table], tuple[Sequence[Row], Iterable[Key]]]
    ) -> None:
        """`replace(*decide(all current rows))`, with no other write in between. `decide` may be run again."""

        def rewrite(files: list[DataFile]) -> Change:
            rows, clear = decide(self._join(table, files))
            if rows and table.is_about_videos:
                self._refuse_erased(rows)
            keys = {*clear, *(tuple(row[name] for name in table.keys) for row in rows)}
            return self._change(table, files, rows, table.keys, keys)

        self._commit(table, rewrite)

    def update(self, table: Table, edit: Callable[[Row], Row]) -> None:
        """Put `edit(row)` in the place of each row."""

        def key(row: Row) -> Key:
            return tuple(row[name] for name in table.keys)

        def decide(current: pa.Table) -> tuple[list[Row], set[Key]]:
            pairs = [(row, edit(row)) for row in current.to_pylist()]
            touched = {key(row) for pair in pairs if pair[0] != pair[1] for row in pair}
            return [new for old, new in pairs if key(old) in touched], touched

        if self._log(table).files():
            self.transact(table, decide)

    def overwrite(self, table: Table, rows: Sequence[Row]) -> None:
        """Make `rows` the whole table, without reading what it held."""
        content = pa.Table.from_pylist(list(rows), table.schema)
        self._commit(table, lambda files: ([self._write(table, content)] if rows else [], files))

    def delete(self, table: Table, columns: Sequence[str], values: Collection[Key]) -> None:
        """Drop the rows that hold one of `values` in `columns`."""
        if self._log(table).files():
            self._commit(table, lambda files: self._change(table, files, [], columns, values))

    def compact(self, table: Table) -> int:
        """Merge the smaller files. Returns how many files fewer there are."""
        saved = 0

        def merge(files: list[DataFile]) -> Change:
            nonlocal saved
            groups: list[list[DataFile]] = [[]]
            for file in sorted(files, key=lambda file: file.size):
                if file.size + sum(held.size for held in groups[-1]) > _COMPACT_FILE_BYTES:
                    groups.append([])
                groups[-1].append(file)
            groups = [group for group in groups if len(group) > 1]
            saved = sum(len(group) - 1 for group in groups)
            merged = [self._write(table, self._join(table, group)) for group in groups]
            return merged, [file for group in groups for file in group]

        if self._log(table).files():
            self._commit(table, merge)
        return saved

    def _commit(self, table: Table, decide: Callable[[list[DataFile]], Change]) -> None:
        """The file of an attempt that lost may hold a video that was erased meanwhile, and must not stay."""
        log, written = self._log(table), list[DataFile]()

        def attempt(files: list[DataFile]) -> Change:
            for lost in written:
                if lost not in files:
                    (log.location / lost.path).delete()
            written[:], removed = decide(files)
            return written, removed

        log.commit(attempt)

    def _change(
        self,
        table: Table,
        files: list[DataFile],
        rows: Sequence[Row],
        columns: Sequence[str],
        dropped: Collection[Key],
    ) -> Change:
        kept, removed, changed = [], [], bool(rows)
        for file, content in zip(files, self._load(table, files), strict=True):
            rest = without(content, columns, dropped)
            changed |= len(rest) < len(content)
            if len(rest) < len(content) or file.size < _FULL_FILE_BYTES:
                kept.append(rest)
                removed.append(file)
        if not changed:
            return [], []
        merged = pa.concat_tables([*kept, pa.Table.from_pylist(list(rows), table.schema)])
        return ([self._write(table, merged)] if len(merged) else []), removed

    def _write(self, table: Table, rows: pa.Table) -> DataFile:
        path, content = f"{uuid.uuid4().hex}.parquet", io.BytesIO()
        pq.write_table(rows, content, compression="zstd", write_page_checksum=True)
        (self._log(table).location / path).write_bytes(content.getvalue())
        return DataFile(path, content.tell(), len(rows))

    def _join(self, table: Table, files: list[DataFile]) -> pa.Table:
        return pa.concat_tables([table.schema.empty_table(), *self._load(table, files)])

    def _load(self, table: Table, files: list[DataFile]) -> list[pa.Table]:
        # Files never change, so each is read once for as long as the table lists it.
        known, folder = self._contents.get(table.name, {}), self._log(table).location
        contents = {
            file.path: known[file.path]
            if file.path in known
            else with_columns(read_parquet(folder / file.path), table.schema)
            for file in files
        }
        self._contents[table.name] = contents
        return list(contents.values())


def without(rows: pa.Table, columns: Sequence[str], values: Collection[Key]) -> pa.Table:
    """The rows whose text `columns` hold none of `values`."""
    joined = pc.binary_join_element_wise(*(rows[name] for name in columns), _SEPARATOR)
    unwanted = pa.array([_SEPARATOR.join(value) for value in values], pa.string())
    return rows.filter(pc.invert(pc.is_in(joined, unwanted)))

"""The per-sample tables: frames, features, masks, graphs and predictions.

Any process may write a video's files. One commit then puts them in place of its earlier ones, so its rows
appear whole or not at all.
"""

import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, groupby
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from surglake.lake.delta import Change, DataFile, Log
from surglake.lake.erased import read_erased
from surglake.lake.parquet import RowGroups
from surglake.lake.rows import Row
from surglake.storage import Location
from surglake_schemas.records import video_key
from surglake_schemas.tables import VECTOR, SampleTable, Table

Columns = Mapping[str, Any]
"""`frame_index`, `time_s` and the payload, as lists or arrays. A vector column may be a 2-D array."""


@dataclass(frozen=True)
class Slot:
    """Where one video's rows go in one table. Small and picklable, for workers."""

    root: Location
    table: SampleTable
    dataset: str
    video_id: str
    maker: str | None
    """The `source` or `model`; None for frames."""
    fingerprint: str

    @property
    def partition(self) -> dict[str, str]:
        values = (
            self.dataset,
            self.video_id,
            *([] if self.maker is None else [self.maker]),
            self.fingerprint,
        )
        return dict(zip(self.table.partitions, values, strict=True))

    def write(self, batches: Iterable[Columns]) -> DataFile | None:
        """Stream consecutive samples, in order, into a new file. None if there were none."""
        tables = (rows for columns in batches if len(rows := self._rows(columns)))
        first = next(tables, None)
        if first is None:
            return None
        # Sorted names are in time order, and are unique because tasks may be retried.
        name = f"{first['frame_index'][0].as_py():010d}-{uuid.uuid4().hex}.parquet"
        path = f"{video_key(self.dataset, self.video_id)}/{name}"
        location, count = self.root / self.table.name / path, 0
        light = [
            f.name for f in self.table.schema if not (pa.types.is_binary(f.type) or pa.types.is_list(f.type))
        ]
        # Every row of a map repeats the same few names.
        light += [f"{f.name}.key_value.key" for f in self.table.schema if pa.types.is_map(f.type)]
        try:
            with location.create() as file:
                with pq.ParquetWriter(
                    file,
                    self.table.schema,
                    compression=dict.fromkeys(light, "zstd"),
                    use_dictionary=[name for name in light if name not in ("frame_index", "time_s")],
                    write_statistics=["frame_index", "time_s"],
                    write_page_checksum=True,
                ) as writer:
                    for group in _regroup(chain([first], tables), self.table.rows_per_group):
                        writer.write_table(group)
                        count += len(group)
                size = file.tell()
            location.sync()
            # An erasure bans first and deletes second, so either it finds this file or we find its ban.
            read_erased(self.root).refuse([self.partition])
            return DataFile(path, size, count, self.partition)
        except BaseException:
            location.delete()
            raise

    def _rows(self, columns: Columns) -> pa.Table:
        count, partition = len(columns["frame_index"]), self.partition
        arrays = []
        for column in self.table.schema:
            values = columns.get(column.name)
            if column.name in partition:
                arrays.append(pa.repeat(partition[column.name], count))
            elif values is None:
                arrays.append(pa.nulls(count, column.type))
            elif isinstance(values, np.ndarray) and values.ndim == 2:
                offsets = np.arange(count + 1, dtype=np.int32) * values.shape[1]
                arrays.append(pa.ListArray.from_arrays(offsets, values.astype(np.float32).ravel(), VECTOR))
            else:
                arrays.append(pa.array(values, column.type))
        return pa.Table.from_arrays(arrays, schema=self.table.schema)


def _regroup(tables: Iterable[pa.Table], size: int) -> Iterator[pa.Table]:
    held: pa.Table | None = None
    for table in tables:
        held = table if held is None else pa.concat_tables([held, table])
        while len(held) >= size:
            yield held.slice(0, size)
            held = held.slice(size)
    if held is not None and len(held):
        yield held


@dataclass(frozen=True)
class Stored:
    """One video's committed rows in one table, in time order. Small and picklable, for workers."""

    slot: Slot
    files: tuple[DataFile, ...]

    @property
    def fingerprint(self) -> str:
        return self.slot.fingerprint

    def __len__(self) -> int:
        return sum(file.rows for file in self.files)

    def open(self, file: DataFile) -> RowGroups:
        """All row groups but a file's last hold `rows_per_group` rows."""
        return RowGroups(self.location(file), self.slot.table.schema)

    def location(self, file: DataFile) -> Location:
        return self.slot.root / self.slot.table.name / file.path

    def read(self, columns: Sequence[str] | None = None) -> pa.Table:
        return pa.concat_tables(self.open(file).read(None, columns) for file in self.files)

    def batches(
        self, columns: Sequence[str], rows: int, start: int = 0, stop: int | None = None
    ) -> Iterator[pa.Table]:
        """Rows `start` to `stop` by position, `rows` at a time, reading only the groups that hold them."""
        return _regroup(self._groups(columns, rows, start, len(self) if stop is None else stop), rows)

    def take(self, column: str, positions: Sequence[int]) -> list[Any]:
        """One column's values at a few ascending positions."""
        size, offset, values = self.slot.table.rows_per_group, 0, []
        for file in self.files:
            if inside := [p - offset for p in positions if offset <= p < offset + file.rows]:
                parquet = self.open(file)
                for group, wanted in groupby(inside, lambda position: position // size):
                    rows = parquet.read([group], [column])[column]
                    values += [rows[position % size].as_py() for position in wanted]
            offset += file.rows
        return values

    def _groups(self, columns: Sequence[str], rows: int, start: int, stop: int) -> Iterator[pa.Table]:
        """The groups of one batch are read together, which on S3 makes them one request."""
        size, offset = self.slot.table.rows_per_group, 0
        together = rows // size + 1 if rows > size else 1
        for file in self.files:
            low, high = max(start - offset, 0), min(stop - offset, file.rows)
            offset += file.rows
            if low < high:
                parquet = self.open(file)
                groups = range(low // size, (high - 1) // size + 1)
                for at in range(0, len(groups), together):
                    first = groups[at] * size
                    content = parquet.read(groups[at : at + together], columns)
                    yield content[max(low - first, 0) : high - first]


def matrix(column: pa.ChunkedArray) -> np.ndarray:
    """A column of equally long vectors as a writable (rows, width) array."""
    return np.concatenate([chunk.flatten().to_numpy() for chunk in column.chunks]).reshape(len(column), -1)


class Samples:
    def __init__(
        self, root: Location, log: Callable[[Table], Log], refuse_erased: Callable[[Iterable[Row]], None]
    ) -> None:
        self._root, self._log, self._refuse_erased = root, log, refuse_erased

    def slot(
        self, table: SampleTable, dataset: str, video_id: str, fingerprint: str, maker: str | None = None
    ) -> Slot:
        return Slot(self._root, table, dataset, video_id, maker, fingerprint)

    def all(self, table: SampleTable, version: int | None = None) -> list[Stored]:
        """Everything in the table, from the log alone."""
        by_slot = defaultdict(list)
        for file in sorted(self._log(table).files(version), key=lambda file: file.path):
            by_slot[tuple(file.partition[name] for name in table.partitions)].append(file)
        return [
            Stored(self.slot(table, dataset, video_id, fingerprint, *maker), tuple(files))
            for (dataset, video_id, *maker, fingerprint), files in by_slot.items()
        ]

    def index(self, table: SampleTable, dataset: str, maker: str | None = None) -> dict[str, Stored]:
        """By video id, fresh or stale. `lake.current` gives only the fresh ones."""
        return {
            stored.slot.video_id: stored
            for stored in self.all(table)
            if (stored.slot.dataset, stored.slot.maker) == (dataset, maker)
        }

    def damaged(self, table: SampleTable) -> dict[Slot, str]:
        """What is wrong with each video's rows, where a listing of the files shows it. None is opened."""
        everything = self.all(table)
        folders = {stored.slot.root / table.name for stored in everything}
        sizes = {file.location: file.size for folder in folders for file in folder.walk()}
        return {
            stored.slot: f"{stored.location(file)} is {'missing' if size is None else 'cut off'}"
            for stored in everything
            for file in stored.files
            if (size := sizes.get(stored.location(file))) != file.size
        }

    def intact(self, table: SampleTable, dataset: str, maker: str | None = None) -> dict[str, Stored]:
        """As `index`, without the damaged. A job that trusts only these makes the others again."""
        found = self.index(table, dataset, maker)
        damaged = self.damaged(table) if found else {}
        return {video_id: stored for video_id, stored in found.items() if stored.slot not in damaged}

    def commit(self, table: SampleTable, files: Sequence[DataFile]) -> None:
        """Put each video's files (pass all of them) in place of what that video had from the same maker."""

        def key(file: DataFile) -> tuple[str, ...]:
            return tuple(file.partition[name] for name in table.keys)

        replaced = {key(file) for file in files}

        def swap(current: list[DataFile]) -> Change:
            self._refuse_erased(file.partition for file in files)
            old = [file for file in current if key(file) in replaced]
            old_paths, new_paths = {file.path for file in old}, {file.path for file in files}
            return [f for f in files if f.path not in old_paths], [f for f in old if f.path not in new_paths]

        if files:
            self._log(table).commit(swap)

    def remove(
        self, table: SampleTable, dataset: str, video_ids: Iterable[str], maker: str | None = None
    ) -> None:
        """Drop these videos' rows from one maker, or from all."""
        ids = set(video_ids)

        def doomed(files: list[DataFile]) -> list[DataFile]:
            return [
                file
                for file in files
                if file.partition["dataset"] == dataset
                and file.partition["video_id"] in ids
                and maker in (None, file.partition[table.keys[-1]])
            ]

        if ids and doomed(self._log(table).files()):
            self._log(table).commit(lambda files: ([], doomed(files)))

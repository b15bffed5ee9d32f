"""One sample's row at a time, fast enough to scrub: a frame costs one read of its row group."""

import time
from dataclasses import dataclass
from functools import lru_cache
from threading import Lock
from typing import Any

import numpy as np
import pyarrow.parquet as pq

from surglake.lake import Lake
from surglake.lake.samples import Stored
from surglake.storage import Location
from surglake_schemas.tables import TABLES, SampleTable

_LISTING_LIFE_S = 5
"""How long a change to the lake may go unnoticed while scrubbing."""


@dataclass(frozen=True)
class _File:
    location: Location
    footer: pq.FileMetaData
    frame_indexes: np.ndarray
    times_s: np.ndarray


@lru_cache(32)
def _open(location: Location) -> _File:
    """Files never change. Only the footer is kept, and no pixel."""
    with location.open() as source:
        parquet = pq.ParquetFile(source)
        columns = [parquet.schema.names.index(name) for name in ("frame_index", "time_s")]
        frame_indexes, times_s = [], []
        for number in range(parquet.num_row_groups):
            group = parquet.metadata.row_group(number)
            frames, times = (group.column(column).statistics for column in columns)
            # On a regular grid the statistics say it all, which saves a request for each row group.
            if frames.max - frames.min + 1 == group.num_rows:
                frame_indexes.append(np.arange(frames.min, frames.max + 1))
                times_s.append(np.linspace(times.min, times.max, group.num_rows))
            else:
                rows = parquet.read_row_group(number, ["frame_index", "time_s"], use_threads=False)
                frame_indexes.append(rows["frame_index"].to_numpy())
                times_s.append(rows["time_s"].to_numpy())
        return _File(location, parquet.metadata, np.concatenate(frame_indexes), np.concatenate(times_s))


def _files(stored: Stored) -> list[_File]:
    return [_open(stored.slot.root / stored.slot.table.name / file.path) for file in stored.files]


def grid(stored: Stored) -> tuple[np.ndarray, np.ndarray]:
    """Each row's `frame_index` and `time_s`."""
    files = _files(stored)
    return np.concatenate([f.frame_indexes for f in files]), np.concatenate([f.times_s for f in files])


class SampleReader:
    def __init__(self, lake: Lake) -> None:
        self._current = lru_cache(16)(
            lambda table, dataset, maker, _period: lake.current(table, dataset, maker)
        )
        # A page asks for many thumbnails at once, and each would list the table for itself.
        self._listing = {name: Lock() for name in TABLES}

    def stored(
        self, table: SampleTable, dataset: str, video_id: str, maker: str | None = None
    ) -> Stored | None:
        period = time.monotonic() // _LISTING_LIFE_S
        with self._listing[table.name]:
            return self._current(table, dataset, maker, period).get(video_id)

    def row(
        self,
        table: SampleTable,
        dataset: str,
        video_id: str,
        maker: str | None,
        frame_index: int,
        columns: list[str],
    ) -> dict[str, Any] | None:
        stored = self.stored(table, dataset, video_id, maker)
        for file in _files(stored) if stored else ():
            for position in np.flatnonzero(file.frame_indexes == frame_index).tolist():
                group, offset = divmod(position, table.rows_per_group)
                with file.location.open() as source:
                    rows = pq.ParquetFile(source, metadata=file.footer).read_row_group(
                        group, columns, use_threads=False
                    )
                return rows.slice(offset, 1).to_pylist()[0]
        return None

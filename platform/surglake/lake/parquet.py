"""Reading the lake's Parquet files, which may be older than a table's columns, or damaged."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from threading import Lock

import pyarrow as pa
import pyarrow.parquet as pq

from surglake.storage import Location
from surglake_schemas.errors import DamageError

_CORRUPT = re.compile(r"thrift|CRC|page|parquet|compress|corrupt|end of stream", re.IGNORECASE)
"""Arrow raises OSError both for a bad file and for a store that is down. These words mark the first."""


def read_parquet(file: Location) -> pa.Table:
    """A small file, in one request."""
    with reporting_damage(file):
        # An Arrow thread that lets go of Python's bytes while Python exits aborts the process.
        content = pa.BufferReader(file.read_bytes())
        return pq.ParquetFile(content, pre_buffer=False, page_checksum_verification=True).read(
            use_threads=False
        )


class RowGroups:
    """A large file, read in parts. Threads can share it, and their requests then run side by side."""

    def __init__(self, file: Location, schema: pa.Schema) -> None:
        self._file, self._schema, self._lock = file, schema, Lock()
        self._filesystem = self._source = self._footer = None

    def read(self, groups: Sequence[int] | None = None, columns: Sequence[str] | None = None) -> pa.Table:
        """Neighbouring groups and columns make one request."""
        # Arrow's own eight threads would do the buffering, and so limit how many small reads run at once.
        is_one_chunk = groups is not None and columns is not None and len(groups) == len(columns) == 1
        with reporting_damage(self._file):
            source, footer = self._opened()
            parquet = pq.ParquetFile(
                source, metadata=footer, pre_buffer=not is_one_chunk, page_checksum_verification=True
            )
            rows = parquet.read_row_groups(groups or range(footer.num_row_groups), columns, use_threads=False)
        return with_columns(rows, pa.schema(map(self._schema.field, columns or self._schema.names)))

    def _opened(self) -> tuple[pa.NativeFile, pq.FileMetaData]:
        """Again whenever temporary keys have been renewed, as they are during a long epoch."""
        with self._lock:
            if (filesystem := self._file.filesystem) is not self._filesystem:
                source = filesystem.open_input_file(self._file.path)
                self._footer = self._footer or pq.read_metadata(source)
                self._filesystem, self._source = filesystem, source
            return self._source, self._footer


def with_columns(rows: pa.Table, schema: pa.Schema) -> pa.Table:
    """The columns of `schema`, with nulls for those that came after the rows were written."""
    present = set(rows.column_names)
    return pa.table(
        [rows[c.name] if c.name in present else pa.nulls(len(rows), c.type) for c in schema], schema=schema
    )


@contextmanager
def reporting_damage(file: Location) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise DamageError(f"{file} is missing") from error
    except (pa.ArrowInvalid, UnicodeDecodeError, OSError) as error:
        if isinstance(error, OSError) and not _CORRUPT.search(str(error).replace(file.name, "")):
            raise
        raise DamageError(f"{file} is cut off or altered") from error

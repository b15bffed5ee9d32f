"""Reading the lake's Parquet files, which may be older than a table's columns, or damaged."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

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

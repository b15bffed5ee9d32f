"""DuckDB over the lake. Only the tables that a query names are opened."""

import re
from collections.abc import Iterable, Sequence
from functools import reduce
from itertools import count
from operator import and_
from typing import TYPE_CHECKING, Any

import duckdb
import pyarrow as pa
import pyarrow.dataset as ds

from surglake.lake.cohort_views import KEPT_VIEWS
from surglake.lake.computed_views import COMPUTED_VIEWS
from surglake.lake.views import VIEWS
from surglake_schemas.errors import DamageError, SurglakeError, UsageError
from surglake_schemas.tables import TABLES, SampleTable, Table

if TYPE_CHECKING:
    from surglake.lake import Lake

_NAMES = (*TABLES, *VIEWS, *COMPUTED_VIEWS)


def run_query(lake: "Lake", query: str, parameters: Sequence[Any]) -> pa.Table:
    # Extensions would be downloaded, and replacement scans would expose Python variables.
    config: dict[str, Any] = dict.fromkeys(
        ("autoinstall_known_extensions", "autoload_known_extensions", "python_enable_replacements"), False
    )
    with duckdb.connect(config=config) as connection:
        attached: set[str] = set()

        def attach(text: str) -> None:
            words = set(re.findall(r"\w+", text.lower()))
            listing = bool(words & {"tables", "information_schema"})
            for name in _NAMES:
                if (name in words or listing) and name not in attached:
                    attached.add(name)
                    if name in TABLES:
                        connection.register(name, _scan(lake, TABLES[name]))
                    elif name in COMPUTED_VIEWS:
                        connection.register(name, COMPUTED_VIEWS[name].read(lake))
                    else:
                        attach(VIEWS[name])
                        form = "TABLE" if name in KEPT_VIEWS and not listing else "VIEW"
                        connection.execute(f"CREATE {form} {name} AS {VIEWS[name]}")

        try:
            attach(query)
            result = connection.sql(query, params=parameters or None)
            return pa.table({}) if result is None else _with_distinct_names(result.to_arrow_table())
        except duckdb.CatalogException as error:
            # DuckDB suggests among the few tables that are attached, so mostly its own.
            cause = re.sub(r"(Table with name .*)\nDid you mean.*", r"\1", str(error))
            raise UsageError(f"{cause}\nTables and views: {', '.join(_NAMES)}") from None
        except (duckdb.ProgrammingError, duckdb.DataError) as error:
            _raise_damage(lake, attached)
            raise UsageError(str(error)) from None
        except duckdb.Error as error:
            _raise_damage(lake, attached)
            raise SurglakeError(str(error)) from None


def _raise_damage(lake: "Lake", names: Iterable[str]) -> None:
    """DuckDB passes on Arrow's words for a bad file, which name neither the cause nor the mend."""
    for table in (TABLES[name] for name in names if name in TABLES):
        if not isinstance(table, SampleTable):
            lake.rows.read(table)
        elif problem := next(iter(lake.samples.damaged(table).values()), None):
            raise DamageError(problem)


def _with_distinct_names(rows: pa.Table) -> pa.Table:
    """A join can give two columns one name, and a row as a mapping would then lose one of them."""
    names: list[str] = []
    for name in rows.column_names:
        numbered = (f"{name}_{number}" for number in count(1))
        taken = {*names, *rows.column_names}
        names.append(next(other for other in numbered if other not in taken) if name in names else name)
    return rows.rename_columns(names)


def _scan(lake: "Lake", table: Table) -> ds.Dataset:
    """Partition values become guarantees, so that a filter on them skips files unopened."""
    log = lake.log(table)
    parquet, filesystem = ds.ParquetFileFormat(page_checksum_verification=True), log.location.filesystem
    fragments = [
        parquet.make_fragment(
            (log.location / file.path).path,
            filesystem,
            reduce(
                and_, (ds.field(name) == value for name, value in file.partition.items()), ds.scalar(True)
            ),
            file_size=file.size,
        )
        for file in log.files()
    ]
    return ds.FileSystemDataset(fragments, table.schema, parquet, filesystem)

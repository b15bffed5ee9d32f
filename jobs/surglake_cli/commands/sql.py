from base64 import b64encode
from pathlib import Path
from typing import Annotated

import typer

from surglake_cli.options import DEFAULT_LAKE, AsJson, LakeUri, Verbose
from surglake_cli.output import emit
from surglake_cli.startup import start_quickly
from surglake_schemas.errors import UsageError


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel="Look at the lake")(sql)


def sql(
    query: Annotated[str, typer.Argument(help="DuckDB SQL. `show tables` lists the tables and views.")],
    out: Annotated[Path | None, typer.Option(help="Write the rows to a .csv or .parquet file.")] = None,
    version: Annotated[
        list[str] | None, typer.Option(metavar="TABLE=N", help="Read a table as it was at a version.")
    ] = None,
    as_of: Annotated[
        str | None,
        typer.Option(metavar="MODEL", help="Read the tables that this model read, as it saw them."),
    ] = None,
    lake: LakeUri = DEFAULT_LAKE,
    as_json: AsJson = False,
    verbose: Verbose = False,
) -> None:
    """Query the tables."""
    start_quickly()
    from surglake_cli.lakes import existing_lake

    versions = {}
    for pair in version or []:
        table, _, number = pair.partition("=")
        if not number.isdecimal():
            raise UsageError(f"--version takes TABLE=N, such as phase_labels=2, not {pair!r}")
        versions[table] = int(number)
    if out is not None and out.suffix.lower() not in (".csv", ".parquet"):
        raise UsageError(f"Cannot write {out.name}: end the name in .csv or .parquet")
    opened = existing_lake(lake)
    if as_of is not None:
        model = opened.models.version(as_of).id
        if not (pinned := opened.models.pins().get(model)):
            raise UsageError(f"{model} was trained in another lake, so it never read this one's tables")
        versions = {**pinned, **versions}
    result = opened.sql(query, versions=versions)
    if out is None:
        rows = result.to_pylist(maps_as_pydicts="lossy")
        emit(rows, as_json, rows or "No rows")
        return
    if out.suffix.lower() == ".parquet":
        import pyarrow.parquet as pq

        pq.write_table(result, out)
    else:
        from surglake.reporting.spreadsheet import csv_text

        cells = zip(*(column.to_pylist(maps_as_pydicts="lossy") for column in result.columns), strict=True)
        lines = ([b64encode(c).decode() if isinstance(c, bytes) else c for c in line] for line in cells)
        out.write_text(csv_text([result.column_names, *lines]), encoding="utf-8")
    emit({"out": out, "rows": len(result)}, as_json, f"Wrote {len(result)} rows to {out}")

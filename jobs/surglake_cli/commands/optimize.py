from dataclasses import asdict
from typing import Annotated

import typer

from surglake_cli import options
from surglake_cli.output import emit, next_step
from surglake_cli.startup import start_quickly


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel="Look after the lake")(optimize)


def optimize(
    keep_days: Annotated[
        float | None, typer.Option(min=0, help="Also clear versions older than this that no model pins.")
    ] = None,
    orphan_hours: Annotated[
        float, typer.Option(min=0, help="Spare younger orphans: a running job may yet commit them.")
    ] = 24,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count what would be deleted.")] = False,
    lake: options.LakeUri = options.DEFAULT_LAKE,
    as_json: options.AsJson = False,
    verbose: options.Verbose = False,
) -> None:
    """Compact small tables, and clear the files that broken jobs left."""
    start_quickly()
    from surglake.upkeep.optimize import optimize as run
    from surglake_cli.lakes import existing_lake

    rows = [asdict(tidied) for tidied in run(existing_lake(lake), orphan_hours * 3600, keep_days, dry_run)]
    freed_bytes = sum(row["freed_bytes"] for row in rows)
    summary = f"{'Would free' if dry_run else 'Freed'} {freed_bytes / 1e6:.1f} MB"
    emit({"folders": rows, "freed_bytes": freed_bytes}, as_json, rows, summary if rows else "Nothing to tidy")
    next_step(lake, "status")

import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

import typer

from surglake_cli import options
from surglake_cli.output import emit, next_step
from surglake_cli.startup import start_quickly
from surglake_schemas.errors import UsageError


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel="Step by step")(suggest)


def suggest(
    count: Annotated[int, typer.Option(help="How many.")] = 200,
    what: Annotated[
        Literal["tools", "phases", "videos", "scoring"],
        typer.Option(
            help="Frames to tag with tools, moments or videos that need phases, or test frames to score with."
        ),
    ] = "tools",
    out: Annotated[Path | None, typer.Option(help="Also write a CSV sheet of tags, to be filled in.")] = None,
    dataset: options.DatasetName = None,
    lake: options.LakeUri = options.DEFAULT_LAKE,
    as_json: options.AsJson = False,
    verbose: options.Verbose = False,
) -> None:
    """Choose the frames, moments or videos that are most worth labelling next."""
    start_quickly()
    from surglake import suggestions
    from surglake.reporting.spreadsheet import csv_text
    from surglake_cli.lakes import existing_lake

    if out and what in ("phases", "videos"):
        raise UsageError(f"--out writes a sheet of tool tags, which does not go with --what {what}")
    if out and out.exists():
        raise UsageError(f"{out} exists, and may hold tags: name a new file")
    opened = existing_lake(lake)
    record = opened.dataset(dataset)
    found = suggestions.suggest(opened, record.dataset, count, what)
    rows = [asdict(suggestion) for suggestion in found]
    emit(rows, as_json, rows)
    if len(found) < count:
        where = "in" if what == "scoring" else "outside"
        print(
            f"Found {len(found)}: no more surgery {where} the test split lacks such labels", file=sys.stderr
        )
    if out and found:
        # In the order of the recordings, for someone who looks each one up in a player.
        moments = sorted((suggestion.video_id, suggestion.time_s) for suggestion in found)
        blank = [""] * len(record.tools)
        out.write_text(
            csv_text([["video", "time", *record.tools], *([*at, *blank] for at in moments)]), "utf-8"
        )
        next_step(lake, "labels", "import", str(out), "--dataset", record.dataset)
    elif found:
        next_step(lake, "serve")

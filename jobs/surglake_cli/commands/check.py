from dataclasses import asdict
from typing import Annotated

import typer

from surglake_cli import options
from surglake_cli.output import emit, next_step
from surglake_cli.startup import start_quickly


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel="Look after the lake")(check)


def check(
    repair: Annotated[
        bool, typer.Option("--repair", help="First rebuild damaged tables from what is left of them.")
    ] = False,
    lake: options.LakeUri = options.DEFAULT_LAKE,
    as_json: options.AsJson = False,
    verbose: options.Verbose = False,
) -> None:
    """Read every table and model, and name what is damaged and how to mend it."""
    start_quickly()
    from surglake.upkeep import check as checking
    from surglake_cli.lakes import existing_lake

    opened = existing_lake(lake)
    repaired = checking.check_and_repair(opened) if repair else []
    found = checking.check(opened, read_samples=not repair)
    rows = [{**asdict(damage), "mend": " ".join(damage.mend)} for damage in found]
    emit(
        {"repaired": repaired, "damage": found},
        as_json,
        *(f"Repaired: {line}" for line in repaired),
        rows or f"No damage in {opened.root}",
    )
    if command := next((damage.mend for damage in found if damage.mend), None if found else ["status"]):
        next_step(lake, *command)
    if found:
        raise typer.Exit(1)

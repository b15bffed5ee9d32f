from dataclasses import asdict
from typing import Any

import typer

from surglake_cli.flags import with_flags
from surglake_cli.options import DEFAULT_LAKE, AsJson, LakeUri, Verbose
from surglake_cli.output import emit, next_step
from surglake_cli.service import live_version
from surglake_cli.startup import start_quickly


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel="Look at the lake")(status)


def status(lake: LakeUri = DEFAULT_LAKE, as_json: AsJson = False, verbose: Verbose = False) -> None:
    """What exists, is stale or has failed, and the command to run next."""
    start_quickly()
    from surglake.lake import Lake
    from surglake.status import lake_status
    from surglake_cli.advice import next_command

    opened = Lake(lake)
    found = lake_status(opened)
    result = {**asdict(found), "next": next_command(opened, found)}
    counts = [{**row, "stale": len(row["stale"]), "missing": len(row["missing"])} for row in result["tables"]]
    sections = {
        "Datasets": result["datasets"],
        "Models": [_with_all_datasets(dict(row)) for row in result["models"]],
        "Tables, in videos": counts,
        "Stale scores": result["stale_scores"],
        "Failed": [{**row, "error": with_flags(row["error"])} for row in result["failures"]],
        "Damaged": [{**row, "mend": " ".join(row["mend"])} for row in result["damage"]],
    }
    text = [piece for title, rows in sections.items() if rows for piece in (f"\n{title}", rows)]
    text += [f"\n{live_version(opened, opened.models.get(model))[1]}" for model in found.awaiting_promotion]
    text += [
        f"\n{model} cannot run until the kind {kind} is installed"
        for model, kinds in found.missing_kinds.items()
        for kind in kinds
    ]
    emit(result, as_json, f"Lake {opened.root}{'' if text else ' is empty'}", *text)
    next_step(lake, *result["next"])


def _with_all_datasets(model: dict[str, Any]) -> dict[str, Any]:
    model["dataset"] = ", ".join([model["dataset"], *model.pop("pooled")])
    return model

from dataclasses import asdict
from typing import Annotated

import typer

from surglake_cli.confirming import Yes, confirm
from surglake_cli.options import DEFAULT_LAKE, AsJson, DatasetName, LakeUri, Verbose
from surglake_cli.output import emit, next_step
from surglake_cli.startup import start_quickly

datasets = typer.Typer()


def register(app: typer.Typer) -> None:
    app.add_typer(datasets, name="datasets", rich_help_panel="Look at the lake")


@datasets.callback(invoke_without_command=True)
def list_datasets(
    context: typer.Context, lake: LakeUri = DEFAULT_LAKE, as_json: AsJson = False, verbose: Verbose = False
) -> None:
    """List datasets, rename a phase, or remove a dataset."""
    if context.invoked_subcommand:
        context.default_map = {context.invoked_subcommand: {"lake": lake, "as_json": as_json}}
        return
    start_quickly()
    from surglake.lake import Lake
    from surglake.upkeep.datasets import overviews

    found = [asdict(overview) for overview in overviews(Lake(lake)).values()]
    columns = ("dataset", "layout", "videos", "failed", "corrected", "phases")
    aliases = [
        {"dataset": row["dataset"], "other name": alias, "phase": phase}
        for row in found
        for alias, phase in row["phase_aliases"].items()
    ]
    rows = [{name: row[name] for name in columns} for row in found]
    emit(found, as_json, rows or "No datasets", "\nLabel files may also use:" if aliases else "", aliases)
    next_step(lake, "status")


@datasets.command("rename-phase")
def rename_phase(
    old: Annotated[str, typer.Argument(help="The phase's name now.")],
    new: Annotated[str, typer.Argument(help="Its new name.")],
    dataset: DatasetName = None,
    merge: Annotated[
        bool, typer.Option("--merge", help="NEW is a phase too: make the two one. There is no undo.")
    ] = False,
    lake: LakeUri = DEFAULT_LAKE,
    as_json: AsJson = False,
    verbose: Verbose = False,
) -> None:
    """Rename a phase in labels, predictions and models. Label files may keep the old name."""
    start_quickly()
    from surglake.upkeep import phase_names
    from surglake_cli.lakes import existing_lake

    opened = existing_lake(lake)
    done = phase_names.rename_phase(opened, opened.dataset(dataset).dataset, old, new, merge=merge)
    emit(
        asdict(done),
        as_json,
        f"{done.old!r} is now {done.new!r} in {done.dataset!r}. Videos whose labels changed: {done.videos}",
        f"Models that answer with the new name: {', '.join(done.models) or 'none'}",
        *(
            f"{model} learnt the two apart, and names both when it reads a video: train it again"
            for model in done.models_to_retrain
        ),
    )
    next_step(lake, "status")


@datasets.command()
def remove(
    name: Annotated[str, typer.Argument(help="As `surglake datasets` lists it.")],
    yes: Yes = False,
    lake: LakeUri = DEFAULT_LAKE,
    as_json: AsJson = False,
    verbose: Verbose = False,
) -> None:
    """Take a dataset out of every table. Its models stay, and its files can be ingested again."""
    start_quickly()
    from surglake.upkeep.datasets import find_dataset, remove_dataset
    from surglake_cli.lakes import existing_lake

    opened = existing_lake(lake)
    found = find_dataset(opened, name)
    contents = (
        f"videos: {found.videos + found.failed}; with corrections that no file holds: {found.corrected}"
    )
    if not yes:
        confirm(f"Remove {name!r} from {opened.root} ({contents})?", "removed")
    remove_dataset(opened, name)
    emit(
        asdict(found),
        as_json,
        f"Removed {name!r} ({contents})",
        f"Trained on it, and kept: {', '.join(found.models)}" if found.models else "",
        "Old table versions hold its rows until `surglake optimize --keep-days` clears them",
    )
    next_step(lake, "status")

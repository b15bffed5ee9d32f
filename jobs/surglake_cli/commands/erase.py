import sys
from dataclasses import asdict
from typing import Annotated

import typer

from surglake_cli import options
from surglake_cli.output import emit, next_step
from surglake_cli.startup import start_quickly
from surglake_schemas.errors import UsageError


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel="Look after the lake")(erase)


def erase(
    video_id: Annotated[str, typer.Argument(help="As the `videos` table spells it.")],
    dataset: Annotated[str | None, typer.Option(help="Needed if several have such a video.")] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
    lake: options.LakeUri = options.DEFAULT_LAKE,
    as_json: options.AsJson = False,
    verbose: options.Verbose = False,
) -> None:
    """Remove a video and its copies from every table and every old version, for good."""
    start_quickly()
    from surglake.upkeep import erasure
    from surglake.upkeep.subject import find_subject
    from surglake_cli.lakes import existing_lake

    opened = existing_lake(lake)
    subject = find_subject(opened, video_id, dataset)
    models = subject.models(opened)
    names = " and its copy ".join(f"{name!r} of {home!r}" for home, name in subject.videos)
    if not yes:
        question = f"Erase {names} from {opened.root}, with every report on that dataset? There is no undo"
        try:
            agreed = typer.confirm(question, err=True)
        except typer.Abort:
            raise UsageError("Nothing was erased. Where nobody can answer, pass --yes") from None
        if not agreed:
            print("Nothing was erased", file=sys.stderr)
            raise typer.Exit(1)
    erased = erasure.erase(opened, subject)

    videos = [{"dataset": home, "video_id": name} for home, name in subject.videos]
    emit(
        {"videos": videos, "models": models, "sources": subject.sources, **asdict(erased)},
        as_json,
        f"Erased {names}",
        [asdict(erased)],
        f"Trained on it, and kept: {', '.join(models)}" if models else "No model was trained on it",
        *(f"The original is outside the lake, and was not touched: {source}" for source in subject.sources),
    )
    next_step(lake, "status")

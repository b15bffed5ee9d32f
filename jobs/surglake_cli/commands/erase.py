from dataclasses import asdict
from typing import Annotated

import typer

from surglake_cli import options
from surglake_cli.confirming import Yes, confirm
from surglake_cli.output import emit, next_step
from surglake_cli.startup import start_quickly


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel="Look after the lake")(erase)


def erase(
    video_id: Annotated[str, typer.Argument(help="As the `videos` table spells it.")],
    dataset: Annotated[str | None, typer.Option(help="Needed if several have such a video.")] = None,
    yes: Yes = False,
    lake: options.LakeUri = options.DEFAULT_LAKE,
    as_json: options.AsJson = False,
    verbose: options.Verbose = False,
) -> None:
    """Remove a video and its copies for good, with the old table versions that hold it."""
    start_quickly()
    from surglake.upkeep import erasure
    from surglake.upkeep.subject import find_subject
    from surglake_cli.lakes import existing_lake

    opened = existing_lake(lake)
    subject = find_subject(opened, video_id, dataset)
    models = subject.models(opened)
    names = " and its copy ".join(map(_named, subject.videos))
    kept = [
        *(f"It is only a failed copy of {_named(video)}, which stays" for video in subject.originals),
        *(f"{_named(video)} seems to show the same footage, and stays" for video in subject.look_alikes),
    ]
    notes = [f"{line}: to remove the surgery, erase that too" for line in kept]
    if not yes:
        question = (
            f"Erase {names} from {opened.root}, with every report on that dataset and the old table versions "
            "that hold it? There is no undo"
        )
        confirm("\n".join([*notes, question]), "erased")
    done = erasure.erase(opened, subject)
    related = {
        key: [{"dataset": home, "video_id": name} for home, name in getattr(subject, key)]
        for key in ("videos", "originals", "look_alikes")
    }
    tables, pins = ", ".join(done.tables_with_lost_versions), ", ".join(done.models_with_lost_pins)
    emit(
        {**related, "models": models, "sources": subject.sources, **asdict(done)},
        as_json,
        f"Erased {names}",
        [{key: count for key, count in asdict(done).items() if isinstance(count, int)}],
        *notes,
        f"Trained on it, and kept: {', '.join(models)}" if models else "No model was trained on it",
        f"Old versions of these tables can no longer be read: {tables}" if tables else "",
        f"These models' pinned versions are lost, so `sql --as-of` cannot show their data: {pins}"
        if pins
        else "",
        *(f"The original is outside the lake, and was not touched: {source}" for source in subject.sources),
    )
    next_step(lake, "status")


def _named(video: tuple[str, str]) -> str:
    return f"{video[1]!r} of {video[0]!r}"

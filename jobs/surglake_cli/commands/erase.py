import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from surglake_cli import options
from surglake_cli.confirming import Yes, confirm
from surglake_cli.output import emit, next_step
from surglake_cli.startup import start_quickly
from surglake_schemas.errors import UsageError

if TYPE_CHECKING:
    from surglake.lake import Lake
    from surglake.upkeep.erasure import Erasure
    from surglake.upkeep.subject import Subject

_MOST_NAMED = 20


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel="Look after the lake")(erase)


def erase(
    video_id: Annotated[str | None, typer.Argument(help="As the `videos` table spells it.")] = None,
    patient: Annotated[
        str | None, typer.Option(metavar="ID", help="All their videos, recordings and uploads instead.")
    ] = None,
    recordings_older_than: Annotated[
        float | None, typer.Option(metavar="DAYS", min=0, help="Old recordings of streams instead.")
    ] = None,
    dataset: Annotated[
        str | None, typer.Option(help="Needed if several have such a video. A patient's others then stay.")
    ] = None,
    neutral_ids: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KEY.csv", help="A key that has moved, or the videos.csv that names the patient."
        ),
    ] = None,
    reason: Annotated[str | None, typer.Option(help="For the receipt.")] = None,
    operator: Annotated[str | None, typer.Option(help="For the receipt. Default: your login name.")] = None,
    out: Annotated[
        Path | None, typer.Option(dir_okay=False, help="Also write the receipt here, as JSON.")
    ] = None,
    yes: Yes = False,
    lake: options.LakeUri = options.DEFAULT_LAKE,
    as_json: options.AsJson = False,
    verbose: options.Verbose = False,
) -> None:
    """Remove a video or a patient for good, search the lake for what is left, and write a receipt."""
    start_quickly()
    from pydantic_core import to_json

    from surglake.storage import Location
    from surglake.upkeep import erasure
    from surglake.upkeep.patient import find_patient
    from surglake.upkeep.retention import old_recordings
    from surglake.upkeep.subject import find_subject
    from surglake_cli.lakes import existing_lake

    if [video_id, patient, recordings_older_than].count(None) != 2:
        raise UsageError("Give one of VIDEO_ID, --patient ID and --recordings-older-than DAYS")
    if out is not None and out.exists():
        raise UsageError(f"{out} is there already: give the receipt another name")
    opened = existing_lake(lake)
    if patient is not None:
        subject = find_patient(opened, patient, dataset, [*map(Location.of, neutral_ids or ())])
    elif video_id is not None:
        subject = find_subject(opened, video_id, dataset)
    elif not (subject := old_recordings(opened, recordings_older_than or 0)).videos:
        emit({"videos": []}, as_json, "No recording is that old")
        return
    if subject.erased_before:
        _search_again(opened, subject, as_json)
        return
    names = _listed(opened, subject, " and its copy " if video_id else ", ")
    if not yes:
        question = (
            f"Erase {names} from {opened.root}, with every report on the same dataset and the old table "
            "versions that hold the same? There is no undo"
        )
        confirm("\n".join([*_kept(subject), question]), "erased")
    done = erasure.erase(opened, subject, operator=operator, reason=reason)
    _report(subject, names, done, as_json)
    if out is not None:
        Location.of(out).write_bytes(to_json(done.receipt, indent=2))
    if done.traces:
        sys.exit(1)
    next_step(lake, "status")


def _report(subject: "Subject", names: str, done: "Erasure", as_json: bool) -> None:
    related = {
        key: [{"dataset": home, "video_id": name} for home, name in getattr(subject, key)]
        for key in ("videos", "originals", "look_alikes")
    }
    receipt, models = done.receipt, ", ".join(done.receipt.models)
    tables, pins = ", ".join(done.tables_with_lost_versions), ", ".join(done.models_with_lost_pins)
    outside = {"sources": subject.sources, "key_files": subject.key_files}
    emit(
        {**related, "models": receipt.models, **outside, **asdict(done)},
        as_json,
        f"Erased {names}",
        [{key: count for key, count in asdict(done).items() if isinstance(count, int)}],
        *_kept(subject),
        f"Trained on it, and kept: {models}" if models else "No model was trained on it",
        f"Old versions of these tables can no longer be read: {tables}" if tables else "",
        f"These models' pinned versions are lost, so `sql --as-of` cannot show their data: {pins}"
        if pins
        else "",
        *(f"The original is outside the lake, and was not touched: {source}" for source in subject.sources),
        *(f"This file names the patient, and was not touched: {file}" for file in subject.key_files),
        _searched(receipt.files_searched or 0, done.traces),
        f"Receipt {receipt.receipt} is in the table `receipts`",
    )


def _search_again(lake: "Lake", subject: "Subject", as_json: bool) -> None:
    from surglake.upkeep.traces import search

    found = search(lake, subject)
    emit(
        {"videos": [], "erased_before": subject.erased_before, "traces": found.traces},
        as_json,
        f"This patient was erased {subject.erased_before}",
        _searched(found.files, found.traces),
    )
    if found.traces:
        sys.exit(1)


def _searched(files: int, traces: list[str]) -> str:
    if not traces:
        return f"Searched the lake's {files} files, and found nothing left"
    return "\n  ".join([f"Searched the lake's {files} files. These still hold a name or an id:", *traces])


def _listed(lake: "Lake", subject: "Subject", between: str) -> str:
    from surglake.lake.served import upload_notes

    names = between.join(map(_named, subject.videos[:_MOST_NAMED]))
    if len(subject.videos) > _MOST_NAMED:
        names += f" and {len(subject.videos) - _MOST_NAMED} more"
    notes = upload_notes(lake.root).items()
    uploads = [note.get("name") or key for key, note in notes if note.get("content_hash") in subject.hashes]
    return " and ".join(filter(None, [names, *(f"the upload {name!r}" for name in uploads)]))


def _kept(subject: "Subject") -> list[str]:
    kept = [
        *(f"It is only a failed copy of {_named(video)}, which stays" for video in subject.originals),
        *(f"{_named(video)} seems to show the same footage, and stays" for video in subject.look_alikes),
    ]
    return [f"{line}: to remove the surgery, erase that too" for line in kept]


def _named(video: tuple[str, str]) -> str:
    return f"{video[1]!r} of {video[0]!r}"

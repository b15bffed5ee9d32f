"""`surglake labels`."""

import logging
from dataclasses import asdict
from typing import Annotated

import typer

from surglake_cli.flags import with_flags
from surglake_cli.options import DEFAULT_LAKE, AsJson, ConfigFile, DatasetName, LakeUri, SetPairs, Verbose
from surglake_cli.output import emit, exit_if_failed, next_step
from surglake_cli.startup import start_quickly

labels = typer.Typer(no_args_is_help=True, help="Import and export labels, and compare annotators.")

VideoIds = Annotated[
    list[str] | None, typer.Option("--video", metavar="VIDEO_ID", help="Only this video. Repeatable.")
]
Author = Annotated[str | None, typer.Option(help="Who saves the new version; by default, your user name.")]


def register(app: typer.Typer) -> None:
    app.add_typer(labels, name="labels", rich_help_panel="Step by step")


@labels.command("import")
def import_labels(
    path: Annotated[str, typer.Argument(help="A file of labels, a folder of them, or s3://bucket/prefix.")],
    annotator: Annotated[
        str | None, typer.Option(metavar="NAME", help="Keep them as this person's own, and not as the truth.")
    ] = None,
    source_fps: Annotated[
        float | None, typer.Option(help="The rate of frame numbers that come with none.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Say what would change, and save nothing.")
    ] = False,
    author: Author = None,
    dataset: DatasetName = None,
    config: ConfigFile = None,
    pairs: SetPairs = None,
    lake: LakeUri = DEFAULT_LAKE,
    as_json: AsJson = False,
    verbose: Verbose = False,
) -> None:
    """Save labels from files as a new version, for videos that the lake has.

    It reads Label Studio, CVAT, ELAN, Anvil and BORIS, and every sheet and layout that `ingest` does.
    """
    start_quickly()
    from surglake.ingestion.label_import import import_labels as run
    from surglake.ingestion.report import grouped
    from surglake_cli.lakes import existing_lake
    from surglake_schemas.settings.base import given, read_overrides

    settings = read_overrides(config, pairs or ()) | given(source_fps=source_fps)
    done = run(
        existing_lake(lake),
        path,
        dataset,
        annotator=annotator,
        author=author,
        settings=settings,
        dry_run=dry_run,
    )
    _warn(grouped(done.warnings))
    flagged = {
        "failed": {video_id: with_flags(why) for video_id, why in done.failed.items()},
        **{name: [*map(with_flags, getattr(done, name))] for name in ("problems", "warnings")},
    }
    emit(asdict(done) | flagged, as_json, str(done))
    _warn(done.problems, "Error")
    exit_if_failed(done.failed)
    if done.problems:
        raise typer.Exit(1)
    if not dry_run:
        next_step(
            lake, *(["labels", "agreement", "--dataset", done.dataset] if done.to_compare else ["status"])
        )


@labels.command()
def export(
    folder: Annotated[str, typer.Argument(help="A new or empty folder, or s3://bucket/prefix.")],
    file_format: Annotated[
        str, typer.Option("--format", help="csv, cholec80, elan or label-studio.")
    ] = "csv",
    annotator: Annotated[
        str | None, typer.Option(metavar="NAME", help="This person's own labels, and not the truth.")
    ] = None,
    video_ids: VideoIds = None,
    dataset: DatasetName = None,
    lake: LakeUri = DEFAULT_LAKE,
    as_json: AsJson = False,
    verbose: Verbose = False,
) -> None:
    """Write a dataset's labels as files. Importing them again changes nothing."""
    start_quickly()
    from surglake.reporting.label_export import export_labels
    from surglake_cli.lakes import existing_lake

    done = export_labels(
        existing_lake(lake),
        folder,
        dataset,
        format=file_format,
        annotator=annotator,
        video_ids=video_ids or (),
    )
    _warn(done.warnings)
    emit(asdict(done), as_json, f"Wrote the labels of {len(done.videos)} videos to {done.folder}")
    next_step(lake, "labels", "import", folder, "--dataset", done.dataset)


@labels.command()
def agreement(
    model: Annotated[
        str | None, typer.Option("--model", metavar="MODEL", help="Show this model's score beside theirs.")
    ] = None,
    per_video: Annotated[bool, typer.Option("--per-video", help="List each video too.")] = False,
    video_ids: VideoIds = None,
    dataset: DatasetName = None,
    lake: LakeUri = DEFAULT_LAKE,
    as_json: AsJson = False,
    verbose: Verbose = False,
) -> None:
    """How far annotators agree: Cohen's kappa, and the distance between their boundaries."""
    start_quickly()
    from surglake.scoring.agreement import Pair
    from surglake.scoring.agreement import agreement as compare
    from surglake_cli.lakes import existing_lake
    from surglake_schemas.errors import SurglakeError

    def rows(*pairs: Pair | None) -> list[dict[str, object]]:
        return [asdict(pair) for pair in pairs if pair]

    found = compare(existing_lake(lake), dataset, video_ids=video_ids or (), model=model)
    _warn(found.warnings)
    if not (found.pairs or found.with_truth or found.model):
        raise SurglakeError(
            f"No video of {found.dataset} has two sets of labels to compare. Give each annotator's with "
            "`surglake labels import PATH --annotator NAME`, or label on the review page"
        )
    videos = [{"video": v} | row for v, pairs in found.per_video.items() for row in rows(*pairs) if per_video]
    beside = found.model
    emit(
        asdict(found),
        as_json,
        videos,
        "\nAll videos:" if videos else "",
        rows(*found.pairs, found.mean if len(found.pairs) > 1 else None, *found.with_truth),
        f"\nOn the videos that {beside.model} has not learnt from:" if beside else "",
        rows(*beside.pairs, beside.mean, beside.people) if beside else "",
    )
    if not found.with_truth:
        next_step(lake, "labels", "adjudicate", "--dataset", found.dataset)


@labels.command()
def adjudicate(
    annotator: Annotated[
        str | None, typer.Option(metavar="NAME", help="Take this person's labels, not the majority's.")
    ] = None,
    video_ids: VideoIds = None,
    author: Author = None,
    dataset: DatasetName = None,
    lake: LakeUri = DEFAULT_LAKE,
    as_json: AsJson = False,
    verbose: Verbose = False,
) -> None:
    """Make the annotators' majority the truth. A video that has a truth keeps it, unless it is named."""
    start_quickly()
    from surglake.ingestion.adjudication import adjudicate as decide
    from surglake.lake.access_log import system_user
    from surglake_cli.lakes import existing_lake

    done = decide(
        existing_lake(lake),
        dataset,
        author=author or system_user(),
        annotator=annotator,
        video_ids=video_ids or (),
    )
    undecided_s = sum(done.undecided_s.values())
    emit(
        asdict(done),
        as_json,
        f"Dataset {done.dataset}: {len(done.saved)} videos adjudicated, {len(done.unchanged)} unchanged",
        f"No answer had a majority for {undecided_s:.0f} s, which stay unlabelled" if undecided_s else "",
        *(f"Left {video_id}: {why}" for video_id, why in done.left.items()),
    )
    next_step(lake, "status")


def _warn(messages: list[str], kind: str = "Warning") -> None:
    for message in messages:
        logging.getLogger("surglake").warning(
            "%s: %s", kind, "".join(c if c.isprintable() else " " for c in message)
        )

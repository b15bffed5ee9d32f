"""`surglake ingest`."""

import logging
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from surglake_cli import options
from surglake_cli.output import emit, next_step
from surglake_cli.startup import start_quickly

if TYPE_CHECKING:
    from surglake.ingestion import IngestReport

_SHOWN_IDS = 8


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel="Step by step")(ingest)


def ingest(
    path: Annotated[str, typer.Argument(help="A folder, one video, or s3://bucket/prefix.")],
    dataset: Annotated[
        str | None, typer.Option(help="Its name in the lake; by default the folder's.")
    ] = None,
    fps: Annotated[float | None, typer.Option(help="Samples per second; 1 in a new dataset.")] = None,
    source_fps: Annotated[
        float | None, typer.Option(help="The rate of frame numbers that come with none.")
    ] = None,
    replace: Annotated[
        list[str] | None,
        typer.Option(metavar="VIDEO_ID", help="Let other footage take this id from the stored video."),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List every problem, and load nothing.")] = False,
    config: options.ConfigFile = None,
    pairs: options.SetPairs = None,
    lake: options.LakeUri = options.DEFAULT_LAKE,
    as_json: options.AsJson = False,
    verbose: options.Verbose = False,
) -> None:
    """Detect a folder's layout, check it, and load its videos and labels."""
    start_quickly()
    from surglake.advice import next_for_dataset
    from surglake.lake import Lake
    from surglake.storage import Location
    from surglake_jobs.ingest import ingest as run
    from surglake_schemas.settings.base import read_overrides, resolve
    from surglake_schemas.settings.ingest import IngestSettings

    flags = {
        name: value for name, value in {"fps": fps, "source_fps": source_fps}.items() if value is not None
    }
    settings = resolve(
        IngestSettings, read_overrides(config, pairs or ()), flags, options.given(replace=replace or None)
    )
    opened = Lake(lake)
    report = run(opened, Location.of(path), dataset, settings, dry_run)
    log_problems(report)
    emit(asdict(report), as_json, *summary(report))
    if not report.ok:
        raise typer.Exit(1)
    if dry_run:
        given = [f"--{name.replace('_', '-')}={value:g}" for name, value in flags.items()]
        given += [*([f"--config={config}"] if config else []), *(f"--set={pair}" for pair in pairs or ())]
        given += [f"--replace={video_id}" for video_id in replace or ()]
        next_step(lake, "ingest", path, "--dataset", report.dataset, *given)
    elif any(bundle.manifest.dataset == report.dataset for bundle in opened.models.newest().values()):
        next_step(lake, "status")
    else:
        next_step(lake, *next_for_dataset(opened, report.dataset))


def log_problems(report: "IngestReport") -> None:
    from surglake.ingestion.report import grouped

    failures = (f"{video_id}: {why}" for video_id, why in report.failed.items())
    kinds = {"Warning": report.warnings, "Error": report.problems, "Failed": failures}
    lines = [f"{kind}: {line}" for kind, messages in kinds.items() for line in grouped(messages)]
    for line in lines:
        logging.getLogger("surglake").warning("%s", "".join(c if c.isprintable() else " " for c in line))


def summary(report: "IngestReport") -> list[str]:
    lines = [f"Dataset {report.dataset} ({report.layout} layout){', dry run' * report.dry_run}"]
    groups = {
        "to add" if report.dry_run else "added": report.added,
        "to update" if report.dry_run else "updated": report.updated,
        "unchanged": report.unchanged,
        "erased, left out": report.erased,
        "failed": list(report.failed),
        "had failed, and left the source": report.cleared,
    }
    for what, ids in groups.items():
        if ids:
            lines.append(
                f"  {len(ids)} {what}: {', '.join(ids[:_SHOWN_IDS])}{', ...' * (len(ids) > _SHOWN_IDS)}"
            )
    return lines

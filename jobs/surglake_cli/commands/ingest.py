"""`surglake ingest`."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer

from surglake_cli import options
from surglake_cli.flags import with_flags
from surglake_cli.output import emit, next_step
from surglake_cli.startup import start_quickly

if TYPE_CHECKING:
    from surglake.ingestion import IngestReport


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
    neutral_ids: options.NeutralIds = None,
    keep_column: options.KeepColumn = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List every problem, and load nothing.")] = False,
    config: options.ConfigFile = None,
    pairs: options.SetPairs = None,
    lake: options.LakeUri = options.DEFAULT_LAKE,
    as_json: options.AsJson = False,
    verbose: options.Verbose = False,
) -> None:
    """Detect a folder's layout, check it, and load its videos and labels."""
    start_quickly()
    from surglake.facade.ingest import ingest as run
    from surglake.lake import Lake
    from surglake_cli.advice import next_for_dataset
    from surglake_schemas.settings.base import given, read_overrides

    opened, rates = Lake(lake), given(fps=fps, source_fps=source_fps)
    report = run(
        path,
        lake=opened,
        dataset=dataset,
        replace=replace or (),
        neutral_ids=neutral_ids,
        keep_column=keep_column or (),
        dry_run=dry_run,
        settings=read_overrides(config, pairs or ()),
        allow_failures=True,
        **rates,
    )
    emit(ingested_json(report), as_json, str(report))
    if not report.ok:
        raise typer.Exit(1)
    if dry_run:
        flags = [f"--{name.replace('_', '-')}={value:g}" for name, value in rates.items()]
        flags += [*([f"--config={config}"] if config else []), *(f"--set={pair}" for pair in pairs or ())]
        flags += [f"--replace={video_id}" for video_id in replace or ()]
        flags += [f"--neutral-ids={neutral_ids}"] if neutral_ids else []
        flags += [f"--keep-column={column}" for column in keep_column or ()]
        next_step(lake, "ingest", path, "--dataset", report.dataset, *flags)
    elif any(bundle.manifest.dataset == report.dataset for bundle in opened.models.newest().values()):
        next_step(lake, "status")
    else:
        next_step(lake, *next_for_dataset(opened, report.dataset))


def ingested_json(report: "IngestReport") -> dict[str, Any]:
    return {
        **asdict(report),
        "failed": {video_id: with_flags(why) for video_id, why in report.failed.items()},
        "problems": [*map(with_flags, report.problems)],
        "warnings": [*map(with_flags, report.warnings)],
        "notices": [*map(with_flags, report.notices)],
    }

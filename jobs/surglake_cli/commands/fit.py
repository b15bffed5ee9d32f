from typing import TYPE_CHECKING, Annotated, Any

import typer

from surglake_cli import options
from surglake_cli.commands.evaluate import score_text
from surglake_cli.commands.ingest import ingested_json
from surglake_cli.output import emit, exit_if_failed, next_step
from surglake_cli.service import live_version
from surglake_cli.startup import start_quickly

if TYPE_CHECKING:
    from surglake.facade.fit import FitReport


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel="Start here")(fit)


def fit(
    path: Annotated[str, typer.Argument(help="A folder of videos and labels, or s3://bucket/prefix.")],
    name: Annotated[
        str | None,
        typer.Option(
            help="The model's name; by default the method's. Training again adds a version, not yet live."
        ),
    ] = None,
    method: Annotated[
        str, typer.Option(help="tcn reads features, graph scene graphs, fused both. Or another kind: lstm.")
    ] = "tcn",
    dataset: Annotated[
        str | None, typer.Option(help="Its name in the lake; by default the folder's.")
    ] = None,
    pool: options.Pool = None,
    start_from: options.StartFrom = None,
    preset: options.Preset = "default",
    backbone: Annotated[
        str | None, typer.Option(metavar="MODEL", help="Use this one instead of training one.")
    ] = None,
    segmenter: Annotated[
        str | None, typer.Option(metavar="MODEL", help="Use this one instead of training one.")
    ] = None,
    fps: Annotated[float | None, typer.Option(help="Samples per second; 1 in a new dataset.")] = None,
    source_fps: Annotated[
        float | None, typer.Option(help="The rate of frame numbers that come with none.")
    ] = None,
    neutral_ids: options.NeutralIds = None,
    keep_column: options.KeepColumn = None,
    offline: options.Offline = False,
    seed: options.Seed = None,
    workers: options.Workers = 1,
    device: options.Device = "auto",
    config: options.ConfigFile = None,
    pairs: options.SetPairs = None,
    lake: options.LakeUri = options.DEFAULT_LAKE,
    as_json: options.AsJson = False,
    verbose: options.Verbose = False,
) -> None:
    """From videos and labels to a trained, scored model. Run it again to continue or to catch up.

    Each setting starts with its step, as in `--set tcn.epochs=10` or `--set ingest.split=40/40`.
    """
    start_quickly()
    from surglake.facade.fit import fit as run
    from surglake.lake import Lake
    from surglake_schemas.settings.base import read_overrides

    opened = Lake(lake)
    report = run(
        path,
        name=name,
        lake=opened,
        method=method,
        dataset=dataset,
        pool=pool or (),
        start_from=start_from,
        preset=preset,
        backbone=backbone,
        segmenter=segmenter,
        fps=fps,
        source_fps=source_fps,
        neutral_ids=neutral_ids,
        keep_column=keep_column or (),
        offline=offline,
        seed=seed,
        workers=workers,
        settings=read_overrides(config, pairs or ()),
        allow_failures=True,
    )
    model, scored = opened.models.get(report.model), report.evaluation
    live, in_service = live_version(opened, model)
    result = {**fitted_json(report), "live": live, "ingest": ingested_json(report.ingested)}
    scores = [*score_text(scored.result), f"Report: {scored.html}"] if scored else [report.outcome]
    emit(result, as_json, str(report.ingested), *scores, in_service if report.knows_phases else "")
    exit_if_failed(report.failed)
    if not report.knows_phases:
        next_step(lake, "suggest", "--what", "videos", "--count", "5", "--dataset", report.ingested.dataset)
    elif live == model.id:
        next_step(
            lake, *(["predict", "VIDEO", "--model"] if model.parents else ["evaluate"]), model.manifest.name
        )
    else:
        next_step(lake, "models", "promote", model.id)
    if not report.ingested.ok:
        raise typer.Exit(1)


def fitted_json(report: "FitReport") -> dict[str, Any]:
    from surglake.reporting.description import describe

    scored = report.evaluation
    return {
        **(describe(scored.result) if scored else {}),
        "model": report.model,
        "report": scored and scored.html,
        "failed": report.failed,
    }

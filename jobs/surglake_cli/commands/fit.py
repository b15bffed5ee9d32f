from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from surglake_cli import options
from surglake_cli.commands.evaluate import score_text
from surglake_cli.commands.ingest import log_problems, summary
from surglake_cli.output import Rows, emit, exit_if_failed, next_step
from surglake_cli.service import live_version
from surglake_cli.startup import start_quickly
from surglake_schemas.errors import SurglakeError, UsageError

if TYPE_CHECKING:
    from surglake_jobs.fit import Fitted


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel="Start here")(fit)


def fit(
    path: Annotated[str, typer.Argument(help="A folder of videos and labels, or s3://bucket/prefix.")],
    name: options.ModelName,
    method: Annotated[
        Literal["tcn", "graph", "fused"], typer.Option(help="Features, scene graphs, or both.")
    ] = "tcn",
    dataset: Annotated[
        str | None, typer.Option(help="Its name in the lake; by default the folder's.")
    ] = None,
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
    from surglake.lake import Lake
    from surglake.storage import Location
    from surglake_jobs import fit as job
    from surglake_jobs.ingest import ingest
    from surglake_schemas.settings.base import merge, read_overrides, resolve
    from surglake_schemas.settings.ingest import IngestSettings

    steps = job.Recipe(name, method)
    values = read_overrides(config, pairs or ())
    if loose := [key for key, value in values.items() if not isinstance(value, dict)]:
        raise UsageError(
            f"Start {loose[0]!r} with its step (ingest, {', '.join(steps.kinds)}): {steps.kind}.{loose[0]}"
        )
    settings = resolve(
        IngestSettings, values.pop("ingest", {}), options.given(fps=fps, source_fps=source_fps)
    )
    seeds: dict[str, Any] = {kind: options.given(seed=seed) for kind in steps.kinds}
    overrides = merge(seeds, values, {steps.kind: options.given(offline=offline or None)})
    borrowed: dict[Any, str] = options.given(backbone=backbone, segmenter=segmenter)
    recipe, opened = job.Recipe(name, method, preset, overrides, borrowed, workers), Lake(lake)
    recipe.check(opened)

    loaded = ingest(opened, Location.of(path), dataset, settings)
    log_problems(loaded)
    if not opened.videos(loaded.dataset):
        raise SurglakeError(f"No video in {path} could be loaded")
    fitted = job.fit(opened, loaded.dataset, recipe)
    live, in_service = live_version(opened, fitted.model)
    result = {**fitted_json(fitted), "live": live, "ingest": asdict(loaded)}
    emit(result, as_json, *summary(loaded), *fitted_text(fitted), in_service)
    exit_if_failed(fitted.failed)
    if live == fitted.model.id:
        next_step(lake, *(["predict", "VIDEO", "--model"] if fitted.model.parents else ["evaluate"]), name)
    else:
        next_step(lake, "models", "promote", fitted.model.id)
    if not loaded.ok:
        raise typer.Exit(1)


def fitted_json(fitted: "Fitted") -> dict[str, Any]:
    scores = fitted.result.described if fitted.result else {}
    return {
        **scores,
        "model": fitted.model.id,
        "report": fitted.report and str(fitted.report),
        "failed": fitted.failed,
    }


def fitted_text(fitted: "Fitted") -> list[str | Rows]:
    if fitted.result is None:
        return [f"{fitted.model.id} is ready, but not scored: no test or validation video has labels"]
    return [*score_text(fitted.result), f"Report: {fitted.report}"]

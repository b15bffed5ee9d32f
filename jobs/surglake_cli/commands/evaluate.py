import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from surglake_cli.options import DEFAULT_LAKE, AsJson, ConfigFile, Device, LakeUri, SetPairs, Verbose
from surglake_cli.output import Rows, emit, next_step
from surglake_schemas.errors import UsageError

if TYPE_CHECKING:
    from surglake.scoring import Result


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel="Use a model")(evaluate)


def evaluate(
    models: Annotated[
        list[str] | None,
        typer.Argument(help="Several are compared with the first. Join seeds with commas: `a@1,a@2,a@3`."),
    ] = None,
    protocol: Annotated[
        str, typer.Option(help="strict, tecno, cholec80-relaxed or cataracts2020.")
    ] = "strict",
    dataset: Annotated[
        str | None, typer.Option(help="By default, the one that the models were trained on.")
    ] = None,
    split: Annotated[str | None, typer.Option(help="test (the default), val, train or all.")] = None,
    predictions: Annotated[
        list[str] | None,
        typer.Option(metavar="DIR", help="Score anyone's prediction files. Repeat to compare."),
    ] = None,
    truth: Annotated[str | None, typer.Option(metavar="DIR", help="The labels for --predictions.")] = None,
    fps: Annotated[
        float | None, typer.Option(help="The rate at which files are scored; 1 by default.")
    ] = None,
    source_fps: Annotated[
        float | None, typer.Option(help="The rate at which the files' frames count.")
    ] = None,
    predictions_fps: Annotated[
        float | None, typer.Option(help="The same, for the predictions alone.")
    ] = None,
    out: Annotated[
        list[Path] | None,
        typer.Option(help="Also write an .html report, or .md, .tex, .csv or .json. Repeatable."),
    ] = None,
    export: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write the predictions as the field's per-frame files.")
    ] = None,
    images: Annotated[
        bool, typer.Option("--images", help="Put frames, which show patients, in the report.")
    ] = False,
    config: ConfigFile = None,
    pairs: SetPairs = None,
    device: Device = "auto",
    lake: LakeUri = DEFAULT_LAKE,
    as_json: AsJson = False,
    verbose: Verbose = False,
) -> None:
    """Score models, or folders of predictions, under a named protocol."""
    from surglake.reporting.report import check_format, read_stills, save_report, write_result
    from surglake.storage import Location

    written = [check_format(path) for path in out or []]
    for_files = {
        "--truth": truth,
        "--fps": fps,
        "--source-fps": source_fps,
        "--predictions-fps": predictions_fps,
    }
    for_models = {
        "MODEL": models,
        "--dataset": dataset,
        "--split": split,
        "--export": export,
        "--images": images,
    }
    foreign = for_models if predictions else {**for_files, "--config": config, "--set": pairs}
    if not (truth if predictions else models):
        raise UsageError("Name a model, or give both --predictions DIR and --truth DIR")
    if misplaced := [name for name, value in foreign.items() if value not in (None, False, [])]:
        raise UsageError(f"{misplaced[0]} {'does not go' if predictions else 'goes only'} with --predictions")

    stills, kept = None, {}
    if predictions and truth:
        from surglake.scoring.folders import score_folders
        from surglake_schemas.settings.base import read_overrides, resolve
        from surglake_schemas.settings.ingest import IngestSettings

        rates = {name: rate for name, rate in (("fps", fps), ("source_fps", source_fps)) if rate is not None}
        settings = resolve(IngestSettings, read_overrides(config, pairs or []), rates)
        their_fps = resolve(IngestSettings, {"source_fps": predictions_fps}).source_fps
        folders = [[Location.of(seed) for seed in _seeds(text)] for text in predictions]
        result = score_folders(folders, Location.of(truth), protocol, settings, their_fps)
    else:
        from surglake.lake import Lake
        from surglake.lake.scratch import is_read_only
        from surglake.reporting.field_files import write_field_files
        from surglake_jobs.evaluate import evaluate_models

        opened = Lake(lake)
        result = evaluate_models(
            opened, [_seeds(text) for text in models or []], dataset, split or "test", protocol
        )
        stills = read_stills(opened, result) if images else None
        if not is_read_only(opened):
            kept = {"report": save_report(opened, result, stills).uri}
    for target in written:
        write_result(result, target, stills)
    if export is not None:
        written += write_field_files(result, opened.videos(result.dataset), Location.of(export))

    for warning in result.described["warnings"] if as_json else ():
        logging.getLogger("surglake").warning(warning)
    files = [*kept.values(), *(target.uri for target in written)]
    emit({**result.described, **kept}, as_json, *score_text(result), *(f"Wrote {file}" for file in files))
    if models:
        next_step(lake, "serve")
    if result.unscored:
        raise typer.Exit(1)


def _seeds(text: str) -> list[str]:
    return [text] if Path(text).exists() else [seed for seed in text.split(",") if seed] or [text]


def score_text(result: "Result") -> list[str | Rows]:
    """The tables of an evaluation, as `emit` takes them."""
    from surglake.reporting.tables import text_tables

    pieces: list[str | Rows] = []
    for caption, header, rows in text_tables(result.described, details=False):
        pieces += [
            f"\n{caption}" if pieces else caption,
            [dict(zip(header, row, strict=True)) for row in rows],
        ]
    return pieces

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from surglake_cli.flags import with_flags
from surglake_cli.options import DEFAULT_LAKE, AsJson, ConfigFile, Device, LakeUri, SetPairs, Verbose
from surglake_cli.output import Rows, emit, next_step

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
    truth: Annotated[
        str | None,
        typer.Option(metavar="DIR", help="Score --predictions against these labels, not the lake's."),
    ] = None,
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
    from surglake.facade.evaluate import evaluate as run
    from surglake.reporting.description import describe
    from surglake_schemas.settings.base import read_overrides

    report = run(
        [_seeds(text) for text in models or ()],
        lake=lake,
        dataset=dataset,
        split=split,
        protocol=protocol,
        predictions=[_seeds(text) for text in predictions or ()],
        truth=truth,
        fps=fps,
        source_fps=source_fps,
        predictions_fps=predictions_fps,
        out=out or (),
        export=export,
        images=images,
        config=config,
        settings=read_overrides(None, pairs or ()),
        allow_failures=True,
    )
    warnings, kept = [*map(with_flags, report.warnings)], {"report": report.html} if report.html else {}
    for warning in warnings if as_json else ():
        logging.getLogger("surglake").warning(warning)
    written = (f"Wrote {file}" for file in (*kept.values(), *report.files))
    emit(
        {**describe(report.result), "warnings": warnings, **kept},
        as_json,
        *score_text(report.result),
        *written,
    )
    if models:
        next_step(lake, "serve")
    if report.failures:
        raise typer.Exit(1)


def _seeds(text: str) -> list[str]:
    return [text] if Path(text).exists() else [seed for seed in text.split(",") if seed] or [text]


def score_text(result: "Result") -> list[str | Rows]:
    """The tables of an evaluation, as `emit` takes them."""
    from surglake.reporting.description import describe
    from surglake.reporting.tables import text_tables

    pieces: list[str | Rows] = []
    for caption, header, rows in text_tables(describe(result), details=False):
        pieces += [
            with_flags(f"\n{caption}" if pieces else caption),
            [dict(zip(header, row, strict=True)) for row in rows],
        ]
    return pieces

from dataclasses import asdict
from typing import Annotated, Literal

import typer

from surglake_cli.options import DEFAULT_LAKE, AsJson, DatasetName, Device, LakeUri, Verbose
from surglake_cli.output import emit, exit_if_failed, next_step
from surglake_cli.startup import start_quickly


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel="Step by step")(extract)


def extract(
    product: Annotated[Literal["features", "masks", "graphs"], typer.Argument(help="What to compute.")],
    dataset: DatasetName = None,
    model: Annotated[
        str | None,
        typer.Option(help="A backbone or segmenter. For graphs, `ground_truth` uses the labelled masks."),
    ] = None,
    device: Device = "auto",
    lake: LakeUri = DEFAULT_LAKE,
    as_json: AsJson = False,
    verbose: Verbose = False,
) -> None:
    """Compute the features, masks or scene graphs that are missing or stale."""
    start_quickly()
    from surglake.facade.extract import extract as run
    from surglake.lake import Lake

    opened = Lake(lake)
    report = run(product, lake=opened, dataset=dataset, model=model, allow_failures=True)
    emit(asdict(report.tables[-1]), as_json, str(report))
    exit_if_failed(report.failed)
    dataset, source = report.dataset, report.tables[-1].source
    if product == "masks":
        next_step(lake, "extract", "graphs", "--dataset", dataset, "--model", source)
    elif opened.dataset(dataset).phases:
        kind, parent = ("tcn", "--backbone") if product == "features" else ("gcn", "--segmenter")
        next_step(lake, "train", kind, "--dataset", dataset, parent, source, "--name", f"my-{kind}")
    else:
        next_step(lake, "sql", f"FROM {'features' if product == 'features' else 'graph_nodes'} LIMIT 10")

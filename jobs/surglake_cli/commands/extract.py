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
    from surglake.lake import Lake
    from surglake_jobs.extract import extract as run
    from surglake_schemas.tables import GROUND_TRUTH

    opened = Lake(lake)
    found = opened.dataset(dataset)
    dataset = found.dataset
    from_truth = product == "graphs" and (model == GROUND_TRUTH or not (model or opened.frames(dataset)))
    bundle = (
        None
        if from_truth
        else opened.models.choose("backbone" if product == "features" else "segmenter", dataset, model)
    )
    reports = run(opened, product, dataset, bundle)
    lines = [
        f"{r.table} from {r.source}: {len(r.computed)} videos computed, {len(r.unchanged)} up to date"
        for r in reports
    ]
    emit(asdict(reports[-1]), as_json, *lines)
    exit_if_failed({video_id: why for report in reversed(reports) for video_id, why in report.failed.items()})
    source = reports[-1].source
    if product == "masks":
        next_step(lake, "extract", "graphs", "--dataset", dataset, "--model", source)
    elif found.phases:
        kind, parent = ("tcn", "--backbone") if product == "features" else ("gcn", "--segmenter")
        next_step(lake, "train", kind, "--dataset", dataset, parent, source, "--name", f"my-{kind}")
    else:
        next_step(lake, "sql", f"FROM {'features' if product == 'features' else 'graph_nodes'} LIMIT 10")

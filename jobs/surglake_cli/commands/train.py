from typing import Annotated, Any, Literal

import typer

from surglake_cli import options
from surglake_cli.output import emit, next_step
from surglake_cli.service import live_version
from surglake_cli.startup import start_quickly


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel="Step by step")(train)


def train(
    kind: Annotated[
        Literal["backbone", "tcn", "lstm", "segmenter", "gcn"], typer.Argument(help="What to train.")
    ],
    name: options.ModelName,
    dataset: options.DatasetName = None,
    preset: options.Preset = "default",
    like: Annotated[
        str | None, typer.Option(metavar="MODEL", help="Start from this model's settings.")
    ] = None,
    backbone: Annotated[
        str | None,
        typer.Option(help="The backbone to read features from; for `train backbone`, the architecture."),
    ] = None,
    segmenter: Annotated[
        str | None,
        typer.Option(help="The segmenter to read graphs from; for `train segmenter`, the architecture."),
    ] = None,
    input_: Annotated[
        Literal["features", "tools", "fused"] | None,
        typer.Option("--input", help="What a TCN or LSTM reads."),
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
    """Train one model. Nothing is done if it is up to date; a broken run continues."""
    start_quickly()
    from surglake.lake import Lake
    from surglake.training.plan import Request
    from surglake_jobs.train import train as run
    from surglake_schemas.settings.base import merge, read_overrides

    opened = Lake(lake)
    dataset = opened.dataset(dataset).dataset
    parents: dict[Any, str] = options.given(backbone=backbone, segmenter=segmenter)
    flags = options.given(
        seed=seed, input=input_, offline=offline or None, architecture=parents.pop(kind, None)
    )
    earlier: dict[str, Any] = {}
    if like is not None:
        model = opened.models.get(like, [kind])
        earlier = model.manifest.settings
        parents = {**{role: parent.manifest.name for role, parent in model.parents.items()}, **parents}
    overrides = merge(earlier, read_overrides(config, pairs or ()), flags)
    model = run(opened, Request(kind, dataset, name, preset, overrides, parents), workers)
    manifest, (live, in_service) = model.manifest, live_version(opened, model)

    outcome = ""
    if manifest.val_score is not None:
        measure = "mIoU" if kind == "segmenter" else "accuracy"
        outcome = f": validation {measure} {manifest.val_score:.1%} at epoch {manifest.best_epoch}"
    elif manifest.spots_tools:
        outcome = f": pretrained weights, unchanged, and a spotter for {len(manifest.tools)} tools"
    elif not manifest.trained_on:
        outcome = ": pretrained weights, unchanged. To fine-tune them, pass --set epochs=N or --preset tecno"
    emit({**manifest.summary(), "live": live}, as_json, f"{manifest.id} is ready{outcome}", in_service)
    product = {"backbone": "features", "segmenter": "graphs"}.get(kind)
    next_step(
        lake,
        *(["extract", product, "--dataset", dataset, "--model"] if product else ["evaluate"]),
        manifest.id,
    )

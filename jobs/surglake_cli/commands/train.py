from typing import Annotated, Literal

import typer

from surglake_cli import options
from surglake_cli.flags import with_flags
from surglake_cli.output import emit, next_step
from surglake_cli.service import live_version
from surglake_cli.startup import start_quickly


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel="Step by step")(train)


def train(
    kind: Annotated[
        str, typer.Argument(help="backbone, tcn, lstm, segmenter, gcn, or a kind that another package adds.")
    ],
    name: options.ModelName,
    dataset: options.DatasetName = None,
    pool: options.Pool = None,
    start_from: options.StartFrom = None,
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
        typer.Option("--input", help="What a temporal model reads."),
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
    from surglake.facade.train import train as run
    from surglake.lake import Lake
    from surglake_schemas.settings.base import read_overrides

    opened = Lake(lake)
    report = run(
        kind,
        name=name,
        lake=opened,
        dataset=dataset,
        pool=pool or (),
        start_from=start_from,
        preset=preset,
        like=like,
        backbone=backbone,
        segmenter=segmenter,
        input=input_,
        offline=offline,
        seed=seed,
        workers=workers,
        settings=read_overrides(config, pairs or ()),
    )
    manifest, (live, in_service) = report.manifest, live_version(opened, opened.models.get(report.model))
    emit({**manifest.summary(), "live": live}, as_json, with_flags(str(report)), in_service)
    product = {"backbone": "features", "segmenter": "graphs"}.get(manifest.role)
    next_step(
        lake,
        *(["extract", product, "--dataset", manifest.dataset, "--model"] if product else ["evaluate"]),
        manifest.id,
    )

from typing import Annotated

import typer

from surglake_cli.options import DEFAULT_LAKE, AsJson, DatasetName, Device, LakeUri, Verbose
from surglake_cli.output import emit, next_step
from surglake_cli.service import live_version
from surglake_cli.startup import start_quickly


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel="Step by step")(quantize)


def quantize(
    model: Annotated[str, typer.Argument(help="A phase model that has a backbone.")],
    name: Annotated[str | None, typer.Option(help="The copy's name; by default MODEL-int8.")] = None,
    dataset: DatasetName = None,
    device: Device = "auto",
    lake: LakeUri = DEFAULT_LAKE,
    as_json: AsJson = False,
    verbose: Verbose = False,
) -> None:
    """Make an int8 copy, about twice as fast on a CPU, if it is as accurate on held-out videos."""
    start_quickly()
    from surglake_cli.lakes import existing_lake
    from surglake_jobs.quantize import quantize as run
    from surglake_schemas.manifest import PHASE_MODEL

    opened = existing_lake(lake)
    bundle = opened.models.registered(model, [PHASE_MODEL])
    home = bundle.manifest.dataset
    dataset = opened.dataset(dataset or (home if opened.videos(home) else None)).dataset
    copy = run(opened, bundle, dataset, name or f"{bundle.manifest.name}-int8")
    manifest, (live, in_service) = copy.manifest, live_version(opened, copy)
    outcome = manifest.quantized
    assert outcome is not None
    emit(
        {**manifest.summary(), "live": live},
        as_json,
        f"{manifest.id} is ready: accuracy {outcome.accuracy_after:.1%} on {outcome.videos} held-out videos, "
        f"where {outcome.source} has {outcome.accuracy_before:.1%}",
        in_service,
    )
    next_step(lake, "predict", "VIDEO", "--model", manifest.name)

from pathlib import Path
from typing import Annotated

import typer

from surglake_cli.commands import promotion
from surglake_cli.options import DEFAULT_LAKE, AsJson, LakeUri, Preset, Verbose
from surglake_cli.output import emit, next_step
from surglake_cli.service import live_version
from surglake_cli.startup import start_quickly
from surglake_schemas.errors import UsageError

models = typer.Typer()


def register(app: typer.Typer) -> None:
    for command in (promotion.promote, promotion.rollback, promotion.remove):
        models.command()(command)
    app.add_typer(models, name="models", rich_help_panel="Look at the lake")


@models.callback(invoke_without_command=True)
def list_models(
    context: typer.Context, lake: LakeUri = DEFAULT_LAKE, as_json: AsJson = False, verbose: Verbose = False
) -> None:
    """List models, choose the live version, move one as a folder, or fetch pretrained weights."""
    if context.invoked_subcommand:
        # Options given before the subcommand count for it too.
        context.default_map = {context.invoked_subcommand: {"lake": lake, "as_json": as_json}}
        return
    start_quickly()
    from surglake.lake import Lake
    from surglake.status import awaiting_promotion

    registry = Lake(lake).models
    live = {bundle.id for bundle in registry.live().values()}
    manifests = [bundle.manifest for bundle in registry.all()]
    rows = [
        {
            "model": manifest.id,
            "live": "live" if manifest.id in live else "",
            **manifest.model_dump(include={"kind", "dataset", "val_score"}),
            "parents": list(manifest.parents.values()),
            "created": f"{manifest.created_at:%Y-%m-%d %H:%M} UTC",
        }
        for manifest in manifests
    ]
    waiting = awaiting_promotion(registry)
    emit([{**m.summary(), "live": m.id in live} for m in manifests], as_json, rows or "No models")
    next_step(lake, *(["models", "promote", waiting[-1].id] if waiting else ["status"]))


@models.command()
def export(
    model: Annotated[str, typer.Argument(help="A name, name@version or name@live.")],
    folder: Annotated[str, typer.Argument(help="A new folder, or s3://bucket/prefix.")],
    onnx: Annotated[
        bool, typer.Option("--onnx", help="Write ONNX graphs, for a machine with no surglake or torch.")
    ] = False,
    lake: LakeUri = DEFAULT_LAKE,
    as_json: AsJson = False,
    verbose: Verbose = False,
) -> None:
    """Write a model and its parents as one folder, which works with no lake."""
    from surglake.lake import Lake
    from surglake.lake.access_log import log_download
    from surglake.storage import Location

    target = Location.of(folder)
    if target.name.lower().endswith(".onnx"):
        raise UsageError(
            f"An export is a folder, and {target.name} is a file's name. For ONNX, "
            f"run `surglake models export {model} FOLDER --onnx`"
        )
    opened = Lake(lake)
    bundle = opened.models.get(model)
    if bundle.folder.uri.startswith(f"{opened.root}/"):
        log_download(opened, bundle.id)
    if onnx:
        from surglake.inference.onnx_export import export_onnx

        files = export_onnx(bundle, target)
        outcome = f"Exported {bundle.id} to {folder}: {', '.join(files)}"
        emit({"model": bundle.id, "folder": folder, "files": files}, as_json, outcome)
        return
    bundle.export(target)
    emit({"model": bundle.id, "folder": folder}, as_json, f"Exported {bundle.id} to {folder}")
    next_step(lake, "predict", "VIDEO", "--model", folder)


@models.command("import")
def import_model(
    folder: Annotated[str, typer.Argument(help="An exported model.")],
    name: Annotated[str | None, typer.Option(help="Its name here; by default its own.")] = None,
    lake: LakeUri = DEFAULT_LAKE,
    as_json: AsJson = False,
    verbose: Verbose = False,
) -> None:
    """Add an exported model and its parents to the lake."""
    from surglake.bundle import Bundle
    from surglake.lake import Lake
    from surglake.lake.importing import Importer
    from surglake.storage import Location

    opened = Lake(lake)
    importer = Importer(opened.models)
    bundle = importer.add(Bundle.open(Location.of(folder)), name)
    live, in_service = live_version(opened, bundle)
    outcome = f"{bundle.id} is this model already: nothing was imported"
    if importer.added:
        outcome = f"Imported {', '.join(reversed(importer.added))}"
    elif importer.mended:
        outcome = f"{bundle.id} is this model already, and is whole again"
    result = {"model": bundle.id, "imported": importer.added, "mended": importer.mended, "live": live}
    emit(result, as_json, outcome, in_service)
    next_step(lake, "predict", "VIDEO", "--model", bundle.id)


@models.command()
def fetch(
    names: Annotated[
        list[str] | None, typer.Argument(help="timm models or hub repositories; by default the preset's.")
    ] = None,
    preset: Preset = "default",
    out: Annotated[Path | None, typer.Option(help="Copy them here too, for `--set weights=FOLDER`.")] = None,
    lake: LakeUri = DEFAULT_LAKE,
    as_json: AsJson = False,
    verbose: Verbose = False,
) -> None:
    """Download pretrained weights, so that training needs no network."""
    from surglake.training.fetching import fetch_weights, preset_weights

    fetched = [
        {"weights": name, "file": fetch_weights(name, out)} for name in names or preset_weights(preset)
    ]
    emit(fetched, as_json, fetched)
    next_step(lake, "fit", "PATH", "--name", "MODEL", *(["--set", f"backbone.weights={out}"] if out else []))

"""Models with made-up weights, and lakes as the first release left them."""

import json
import shutil

import numpy as np
import safetensors.numpy
from typer.testing import CliRunner

from surglake.bundle import WEIGHTS
from surglake.lake import Lake
from surglake_cli.app import app
from surglake_schemas.manifest import Manifest
from surglake_schemas.tables import MODEL_EVENTS, MODELS

_LATER_FIELDS = ("weights_sha256", "parent_sha256", "pretrained_sha256", "imported_as", "guest")


def weights(value):
    return safetensors.numpy.save({"w": np.full(4, value, np.float32)})


def register(lake, name="m", kind="tcn", value=0, **more):
    manifest = Manifest(name=name, kind=kind, **{"dataset": "d", "settings": {}, **more})
    return lake.models.register(manifest, weights(value))


def with_backbone(lake, value, backbone_value, name="m", recipe="", **more):
    part = register(lake, f"{name}-backbone", "backbone", backbone_value, fingerprint=recipe, **more).id
    wiring = {"parents": {"backbone": part}, "inputs": {"features": part}}
    return register(lake, name, "tcn", value, fingerprint=recipe, **wiring, **more)


def live(lake):
    """The live ids, on which Python and SQL must agree."""
    by_name = {name: bundle.id for name, bundle in lake.models.live().items()}
    assert by_name == {row["name"]: row["model"] for row in lake.sql("FROM live_models").to_pylist()}
    assert all(lake.models.get(f"{name}@live").id == model for name, model in by_name.items())
    return sorted(by_name.values())


def first_release_manifest(text):
    values = {name: value for name, value in json.loads(text).items() if name not in _LATER_FIELDS}
    return json.dumps(values if values["kind"] in ("tcn", "lstm") else {**values, "held_out": {}})


def as_first_release(lake):
    """No digests and no events."""
    rows = lake.rows.read(MODELS).to_pylist()
    lake.rows.replace(MODELS, [{**row, "manifest": first_release_manifest(row["manifest"])} for row in rows])
    shutil.rmtree((lake.root / MODEL_EVENTS.name).path, ignore_errors=True)
    return Lake(lake.root)


def damage(bundle, how):
    file = bundle.folder / WEIGHTS
    content = file.read_bytes()
    if how == "missing":
        file.delete()
    else:
        file.write_bytes(content[:-3] if how == "cut" else content[:-3] + bytes(b ^ 1 for b in content[-3:]))


def cli(lake, *words, fails=False):
    """What the command prints, parsed with --json; if it `fails`, that and the error."""
    result = CliRunner().invoke(app, [*map(str, words), "--lake", lake.root.uri])
    assert (result.exit_code != 0) == fails, result.exception
    printed = json.loads(result.stdout or "null") if "--json" in words else result.output
    return (printed, result.exception) if fails else printed

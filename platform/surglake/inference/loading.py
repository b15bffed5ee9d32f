"""Giving a network a bundle's weights."""

from collections.abc import Iterator
from contextlib import contextmanager

import safetensors.torch
import torch

from surglake.bundle import WEIGHTS, Bundle
from surglake.kinds.networks import build_backbone, build_network
from surglake.models.backbones import Backbone
from surglake.models.fast.dinov2 import PackedDinov2
from surglake.models.fast.preparing import for_inference, packs_whole
from surglake.models.runtime import Network, fast_dtype, with_weights
from surglake_schemas.errors import DamagedModel


def with_weights_of(bundle: Bundle, network: Network) -> Network:
    with _fitting(bundle):
        return with_weights(network, bundle.read_weights())


def ready_backbone(bundle: Bundle, device: torch.device) -> Backbone:
    """In the form that runs fastest on `device`."""
    manifest = bundle.manifest
    if manifest.kind != "backbone" or not packs_whole(manifest.settings["architecture"], device):
        network = with_weights_of(bundle, build_network(manifest))
        return for_inference(network, manifest.settings["size_px"], device)
    heads = safetensors.torch.load(bundle.read_weights())
    trunk = {name.removeprefix("trunk."): heads.pop(name) for name in [*heads] if name.startswith("trunk.")}
    with _fitting(bundle):
        network = build_backbone(manifest, PackedDinov2(trunk, fast_dtype(device)))
        network.load_state_dict(heads)
    return network.eval().requires_grad_(False)


@contextmanager
def _fitting(bundle: Bundle) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, KeyError) as error:
        raise DamagedModel(
            f"{bundle.folder / WEIGHTS} does not fit the manifest of {bundle.id}. Restore both from a "
            "backup, or delete the weights and rerun the command that made them"
        ) from error

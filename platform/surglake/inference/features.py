"""A trained backbone, made ready for inference."""

from collections.abc import Sequence

import numpy as np
import torch

from surglake.bundle import Bundle
from surglake.models.backbones import Backbone
from surglake.models.packing import pack_convolutions
from surglake.models.pixels import decode
from surglake.models.pretrained import RANDOM
from surglake.models.runtime import best_device, fast_dtype, fold_batch_norms, with_weights
from surglake_schemas.manifest import Manifest
from surglake_schemas.settings.backbone import BackboneSettings


def build_backbone(manifest: Manifest, weights: str = RANDOM) -> Backbone:
    settings = BackboneSettings(**manifest.settings)
    tool_count = len(manifest.tools) if settings.tool_head else 0
    return Backbone(settings.architecture, settings.size_px, len(manifest.phases), tool_count, weights)


class FeatureExtractor:
    def __init__(self, bundle: Bundle) -> None:
        self._size = (bundle.manifest.settings["size_px"],) * 2
        self._device = best_device()
        self.batch_size = 128 if self._device.type == "cuda" else 8
        """On a CPU, small batches are fastest: their activations stay in cache."""
        network = with_weights(build_backbone(bundle.manifest), bundle.read_weights())
        example = 255 * torch.rand(1, 3, *self._size, generator=torch.Generator().manual_seed(0))
        self._network = fold_batch_norms(network, example).to(self._device)
        self._network.trunk.to(fast_dtype(self._device), memory_format=torch.channels_last)  # type: ignore[call-overload]
        pack_convolutions(self._network, example.to(self._device))

    @torch.inference_mode()
    def features(self, jpegs: Sequence[bytes]) -> np.ndarray:
        """(frames, width) float32."""
        return np.asarray(self._network(decode(jpegs, self._size).to(self._device)).float().cpu())

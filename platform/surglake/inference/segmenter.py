"""A trained segmenter, made ready for inference."""

from collections.abc import Sequence
from io import BytesIO

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from surglake.bundle import Bundle
from surglake.devices import choose_device
from surglake.graphs.static import SceneGraph, graphs_from_masks
from surglake.inference.loading import with_weights_of
from surglake.kinds.networks import build_network
from surglake.kinds.segmenter import SegmenterSettings
from surglake.models.pixels import decode
from surglake.models.runtime import autocast, fast_dtype, fold_batch_norms
from surglake.models.segmenters.output import normalise, to_mask

_PIXELS_PER_BATCH = {"cpu": 2**19, "cuda": 2**23}


class _Scores(nn.Module):
    """Folding compares outputs, which must be plain tensors."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor) -> Tensor:
        return self.network(images).scores


class Segmenter:
    """It holds no state, so one serves any number of streams."""

    def __init__(self, bundle: Bundle, device: str | None = None) -> None:
        manifest = bundle.manifest
        settings = SegmenterSettings(**manifest.settings)
        self._min_area = settings.min_area
        self._size = manifest.network["height_px"], manifest.network["width_px"]
        self._device = torch.device(choose_device(device))
        self._dtype = fast_dtype(self._device)
        self.batch_size = min(
            32, max(1, _PIXELS_PER_BATCH[self._device.type] // (self._size[0] * self._size[1]))
        )
        network = with_weights_of(bundle, build_network(manifest))
        example = torch.randn(1, 3, 64, 64, generator=torch.Generator().manual_seed(0))
        self._network = fold_batch_norms(_Scores(network), example).network.to(self._device)
        for module in self._network.modules():
            if isinstance(module, nn.Conv2d):  # Autocast would convert their weights on every call.
                module.to(self._dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]

    @torch.inference_mode()
    def masks(self, jpegs: Sequence[bytes]) -> tuple[list[np.ndarray], np.ndarray | None]:
        """Class ids at each frame's own size, and (frames, classes, width) embeddings if there are any."""
        with autocast(self._device, self._dtype):
            output = self._network(normalise(decode(jpegs, self._size, self._device)))
        sizes = (Image.open(BytesIO(jpeg)).size[::-1] for jpeg in jpegs)
        masks = [
            to_mask(scores, size).cpu().numpy() for scores, size in zip(output.scores, sizes, strict=True)
        ]
        return masks, None if output.embeddings is None else output.embeddings.float().cpu().numpy()

    def graphs(self, jpegs: Sequence[bytes]) -> list[SceneGraph]:
        return graphs_from_masks(*self.masks(jpegs), self._min_area)

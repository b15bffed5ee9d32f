"""A trained segmenter, made ready for inference."""

from collections.abc import Sequence
from io import BytesIO

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from surglake.bundle import Bundle
from surglake.devices import choose_device
from surglake.graphs.static import Masks, SceneGraph, graphs_from_masks
from surglake.inference.loading import with_weights_of
from surglake.inference.pictures import boxes_of, views_for
from surglake.kinds.networks import build_network
from surglake.kinds.segmenter import SegmenterSettings
from surglake.masks import IGNORE
from surglake.models.pixels import decode
from surglake.models.runtime import autocast, fast_dtype, fold_batch_norms
from surglake.models.segmenters.output import normalise, to_mask
from surglake.video.finder import View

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
        self._manifest = manifest = bundle.manifest
        settings = SegmenterSettings(**manifest.settings)
        classes = [name.casefold() for name in manifest.classes]
        self._surround = classes.index("background") if "background" in classes else IGNORE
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
    def masks(self, jpegs: Sequence[bytes], views: Sequence[View] | None = None) -> Masks:
        """Without `views`, the frames are taken for a video's first samples."""
        views = views_for(self._manifest, jpegs, views)
        with autocast(self._device, self._dtype):
            output = self._network(normalise(decode(jpegs, self._size, self._device, boxes_of(views))))
        masks = []
        for index, scores in enumerate(output.scores):
            width, height = Image.open(BytesIO(jpegs[index])).size
            left, top, right, bottom = views[index].box if views else (0, 0, width, height)
            masks.append(np.full((height, width), self._surround, np.uint8))
            masks[-1][top:bottom, left:right] = to_mask(scores, (bottom - top, right - left)).cpu().numpy()
        return masks, None if output.embeddings is None else output.embeddings.float().cpu().numpy(), views

    def graphs(self, jpegs: Sequence[bytes], views: Sequence[View] | None = None) -> list[SceneGraph]:
        return graphs_from_masks(*self.masks(jpegs, views), self._min_area)

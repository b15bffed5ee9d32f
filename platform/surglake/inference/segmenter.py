"""A trained segmenter, made ready for inference."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from surglake.bundle import Bundle
from surglake.devices import choose_device
from surglake.graphs.static import Masks, SceneGraph, graphs_from_masks
from surglake.inference.loading import with_weights_of
from surglake.inference.pictures import boxes_of, views_for
from surglake.kinds.networks import build_network
from surglake.kinds.segmenter import SegmenterSettings
from surglake.masks import IGNORE
from surglake.models.fast.segmenting import ReadySegmenter
from surglake.models.pixels import as_batch, decode, frame_size
from surglake.video.finder import View

_PIXELS_PER_BATCH = {"cpu": 2**19, "cuda": 2**23}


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
        self.batch_size = min(
            32, max(1, _PIXELS_PER_BATCH[self._device.type] // (self._size[0] * self._size[1]))
        )
        network = with_weights_of(bundle, build_network(manifest))
        self._network = ReadySegmenter(network, self._device)

    def masks(self, jpegs: Sequence[bytes], views: Sequence[View] | None = None) -> Masks:
        """Without `views`, the frames are taken for a video's first samples."""
        views = views_for(self._manifest, jpegs, views)
        pixels = decode(jpegs, self._size, self._device, boxes_of(views))
        return self._masks(pixels, list(map(frame_size, jpegs)), views)

    def masks_of(
        self, pixels: np.ndarray, sizes: Sequence[tuple[int, int]], views: Sequence[View] | None
    ) -> Masks:
        """For frames that `decode_array` has decoded, and which had these widths and heights."""
        return self._masks(as_batch(pixels, self._device), sizes, views)

    def _masks(self, pixels: Tensor, sizes: Sequence[tuple[int, int]], views: Sequence[View] | None) -> Masks:
        boxes = boxes_of(views) or [(0, 0, *size) for size in sizes]
        found, embeddings = self._network(pixels, [(box[3] - box[1], box[2] - box[0]) for box in boxes])
        masks = [np.full((height, width), self._surround, np.uint8) for width, height in sizes]
        for mask, inside, (left, top, right, bottom) in zip(masks, found, boxes, strict=True):
            mask[top:bottom, left:right] = inside
        return masks, embeddings, views

    def graphs(self, jpegs: Sequence[bytes], views: Sequence[View] | None = None) -> list[SceneGraph]:
        return graphs_from_masks(*self.masks(jpegs, views), self._min_area)

"""A trained segmenter, made ready for inference."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from surglake.bundle import Bundle
from surglake.devices import choose_device
from surglake.graphs.static import Masks, SceneGraph, graphs_from_masks
from surglake.inference.encoding import Encoding, from_features
from surglake.inference.loading import with_weights_of
from surglake.inference.pictures import boxes_of, views_for
from surglake.kinds.networks import build_network
from surglake.kinds.segmenter import SegmenterSettings
from surglake.masks import IGNORE
from surglake.models.fast.segmenting import ReadyDino, ReadySegmenter
from surglake.models.pixels import as_batch, decode, frame_size
from surglake.models.segmenters.dino import DinoSegmenter
from surglake.models.segmenters.output import to_mask
from surglake.models.spotter import Spotter
from surglake.video.finder import View
from surglake_schemas.manifest import Manifest

Sizes = Sequence[tuple[int, int]]
"""Each frame's width and height."""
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
        self.device = torch.device(choose_device(device))
        self.batch_size = min(
            32, max(1, _PIXELS_PER_BATCH[self.device.type] // (self._size[0] * self._size[1]))
        )
        network = with_weights_of(bundle, build_network(manifest))
        is_dino = isinstance(network, DinoSegmenter)
        self.network: Any = (ReadyDino if is_dino else ReadySegmenter)(network, self.device)

    def masks(self, jpegs: Sequence[bytes], views: Sequence[View] | None = None) -> Masks:
        """Without `views`, the frames are taken for a video's first samples."""
        return self._masks(*self.decoded(jpegs, views))

    def masks_of(self, pixels: np.ndarray, sizes: Sizes, views: Sequence[View] | None) -> Masks:
        """For frames that `decode_array` has decoded, and which had these widths and heights."""
        return self._masks(as_batch(pixels, self.device), sizes, views)

    def graphs(self, jpegs: Sequence[bytes], views: Sequence[View] | None = None) -> list[SceneGraph]:
        return self.graphs_of(self.masks(jpegs, views))

    def graphs_of(self, masks: Masks) -> list[SceneGraph]:
        return graphs_from_masks(*masks, self._min_area)

    def decoded(
        self, jpegs: Sequence[bytes], views: Sequence[View] | None
    ) -> tuple[Tensor, Sizes, Sequence[View] | None]:
        views = views_for(self._manifest, jpegs, views)
        return decode(jpegs, self._size, self.device, boxes_of(views)), list(map(frame_size, jpegs)), views

    def whole_masks(self, scores: Tensor, sizes: Sizes, views: Sequence[View] | None) -> list[np.ndarray]:
        """Each at its frame's size, from the scores of its picture."""
        boxes = boxes_of(views) or [(0, 0, *size) for size in sizes]
        masks = [np.full((height, width), self._surround, np.uint8) for width, height in sizes]
        for mask, inside, (left, top, right, bottom) in zip(masks, scores, boxes, strict=True):
            mask[top:bottom, left:right] = to_mask(inside, (bottom - top, right - left)).cpu().numpy()
        return masks

    @torch.inference_mode()
    def _masks(self, pixels: Tensor, sizes: Sizes, views: Sequence[View] | None) -> Masks:
        scores, embeddings, _ = self.network(pixels)
        embeddings = None if embeddings is None else embeddings.float().cpu().numpy()
        return self.whole_masks(scores, sizes, views), embeddings, views


class SharedPass:
    """A backbone's features and a segmenter's masks, from one pass of the trunk that both have."""

    def __init__(self, segmenter: Segmenter, backbone: Manifest, spotter: Spotter | None) -> None:
        self.segmenter, self._backbone = segmenter, backbone
        self._spotter = spotter.to(segmenter.device) if spotter else None

    def encode(self, jpegs: Sequence[bytes], views: Sequence[View] | None = None) -> tuple[Encoding, Masks]:
        """What `FeatureExtractor.encode` and `Segmenter.masks` would give."""
        pixels, sizes, views = self.segmenter.decoded(jpegs, views)
        vectors, masks = self.vectors_and_masks(pixels, sizes, views)
        return from_features(self._backbone, vectors, [view.has_signal for view in views or ()]), masks

    @torch.inference_mode()
    def vectors_and_masks(
        self, pixels: Tensor, sizes: Sizes, views: Sequence[View] | None
    ) -> tuple[np.ndarray, Masks]:
        scores, features, patches = self.segmenter.network.with_trunk_outputs(pixels)
        vectors = self._spotter.with_tools(features, patches) if self._spotter else features.float()
        return vectors.cpu().numpy(), (self.segmenter.whole_masks(scores, sizes, views), None, views)

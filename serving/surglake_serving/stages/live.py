"""What each deployment computes. None holds a stream's state, so any replica can take any frame.

Torch is imported on first use: the process that deploys these, and the graph stage, never need it.
"""

from collections.abc import Sequence
from functools import lru_cache
from itertools import starmap
from typing import TYPE_CHECKING

import numpy as np

from surglake.bundle import Bundle
from surglake.graphs.static import Masks, graphs_from_masks
from surglake.inference.encoding import Encoding, from_graphs, model_input
from surglake.inference.model_cache import ModelCache
from surglake.inference.stream_state import Encode, Step, Steps, look_at
from surglake.kinds.segmenter import SegmenterSettings
from surglake.lake import Lake
from surglake.video import encode_frame

if TYPE_CHECKING:
    from surglake.inference.features import FeatureExtractor
    from surglake.inference.recognizer import Recognizer
    from surglake.inference.segmenter import Segmenter, SharedPass

Finders = list[bytes]
"""For each frame of a batch, the new state of its stream's `PictureFinder`."""
Segmented = tuple[Masks, Encoding | None, Finders]
"""The features are there if the same pass of a shared trunk has given them."""
_LOADED_VERSIONS = 32


class Stage:
    """A `model` is the `name@version` of a phase model."""

    def __init__(self, lake: Lake) -> None:
        self.lake = lake
        self._bundle = lru_cache(_LOADED_VERSIONS)(lake.models.get)
        self._loaded = ModelCache(_LOADED_VERSIONS)

    def prepare(self, model: str) -> None:
        """Do ahead whatever would make the first frame slow."""
        self._bundle(model)


class Features(Stage):
    def prepare(self, model: str) -> None:
        self._backbone(model)

    def features(self, model: str, frames: Sequence[Encode]) -> tuple[Encoding, Finders]:
        jpegs, views, finders = look_at(self._bundle(model), frames)
        return self._backbone(model).encode(jpegs, views), finders

    def _backbone(self, model: str) -> "FeatureExtractor":
        return self._loaded(_warm_backbone, self._bundle(model).parents["backbone"])


class Segmentation(Stage):
    def prepare(self, model: str) -> None:
        self._segmenter(model)
        self._shared_pass(model)

    def masks(self, model: str, frames: Sequence[Encode]) -> Segmented:
        network, (jpegs, views, finders) = self._segmenter(model), look_at(self._bundle(model), frames)
        parts = [slice(at, at + network.batch_size) for at in range(0, len(jpegs), network.batch_size)]
        batches, features = [(jpegs[p], views and views[p]) for p in parts], None
        if shared := self._shared_pass(model):
            encodings, found = zip(*starmap(shared.encode, batches), strict=True)
            features = Encoding.join(encodings)
        else:
            found = tuple(starmap(network.masks, batches))
        masks, embeddings, used = zip(*found, strict=True)
        joined = None if embeddings[0] is None else np.concatenate(embeddings)
        return ([mask for some in masks for mask in some], joined, used[0] and views), features, finders

    def _shared_pass(self, model: str) -> "SharedPass | None":
        from surglake.inference.segmenter import SharedPass
        from surglake.inference.spotting import load_spotter

        if not (bundle := self._bundle(model)).manifest.shares_trunk:
            return None
        backbone = bundle.parents["backbone"]
        return SharedPass(self._segmenter(model), backbone.manifest, self._loaded(load_spotter, backbone))

    def _segmenter(self, model: str) -> "Segmenter":
        return self._loaded(_warm_segmenter, self._bundle(model).parents["segmenter"])


class Graphs(Stage):
    def graphs(self, model: str, segmented: Segmented) -> tuple[Encoding, Finders]:
        bundle, (masks, features, finders) = self._bundle(model), segmented
        min_area = SegmenterSettings(**bundle.parents["segmenter"].manifest.settings).min_area
        return model_input(
            features, from_graphs(bundle.manifest, graphs_from_masks(*masks, min_area))
        ), finders


class Temporal(Stage):
    def prepare(self, model: str) -> None:
        self._recognizer(model)

    def step(self, model: str, steps: Sequence[Step]) -> list[Steps]:
        from surglake.inference.stream import step_streams

        return step_streams(self._recognizer(model), steps)

    def _recognizer(self, model: str) -> "Recognizer":
        from surglake.inference.recognizer import Recognizer

        return self._loaded(Recognizer, self._bundle(model))


def _warm_backbone(bundle: Bundle) -> "FeatureExtractor":
    from surglake.inference.features import FeatureExtractor

    network = FeatureExtractor(bundle)
    network.encode([_blank(bundle)])
    return network


def _warm_segmenter(bundle: Bundle) -> "Segmenter":
    from surglake.inference.segmenter import Segmenter

    network = Segmenter(bundle)
    network.masks([_blank(bundle)])
    return network


def _blank(bundle: Bundle) -> bytes:
    return encode_frame(np.zeros((64, 64, 3), np.uint8), bundle.manifest.sampling)

"""What each deployment computes. None holds a stream's state, so any replica can take any frame.

Torch is imported on first use: the process that deploys these, and the graph stage, never need it.
"""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from threading import Condition
from typing import TYPE_CHECKING, Any

import numpy as np
from cachetools import LRUCache, cached

from surglake.bundle import Bundle
from surglake.graphs.descriptor import describe
from surglake.graphs.static import SceneGraph, graph_from_mask
from surglake.inference.stream_state import Steps
from surglake.lake import Lake
from surglake.video import encode_frame
from surglake.video.images import stored_form
from surglake_schemas.settings.segmenter import SegmenterSettings

if TYPE_CHECKING:
    from surglake.inference.features import FeatureExtractor
    from surglake.inference.recognizer import Recognizer
    from surglake.inference.segmenter import Segmenter

Masks = tuple[list[np.ndarray], np.ndarray | None]
_LOADED_VERSIONS = 32


def remembered(load: Callable[[str], Any]) -> Callable[[str], Any]:
    """`load(model)`, once for each version, even if several threads ask at the same time."""
    return cached(LRUCache(_LOADED_VERSIONS), condition=Condition())(load)


class Stage:
    """A `model` is the `name@version` of a phase model."""

    def __init__(self, lake: Lake) -> None:
        self.lake = lake
        self._bundle: Callable[[str], Bundle] = remembered(lake.models.get)

    def prepare(self, model: str) -> None:
        """Do ahead whatever would make the first frame slow."""
        self._bundle(model)


class _ImageStage(Stage):
    def __init__(self, lake: Lake) -> None:
        super().__init__(lake)
        self._network = remembered(self._load)

    @abstractmethod
    def _load(self, model: str) -> Any:
        """This model's network, ready for frames."""

    def _jpegs(self, model: str, frames: Sequence[bytes]) -> list[bytes]:
        return [stored_form(frame, self._bundle(model).manifest.sampling) for frame in frames]

    def _blank(self, model: str) -> bytes:
        return encode_frame(np.zeros((64, 64, 3), np.uint8), self._bundle(model).manifest.sampling)


class Features(_ImageStage):
    def prepare(self, model: str) -> None:
        self._network(self._bundle(model).manifest.parents["backbone"])

    def features(self, model: str, frames: Sequence[bytes]) -> np.ndarray:
        network: FeatureExtractor = self._network(self._bundle(model).manifest.parents["backbone"])
        return network.features(self._jpegs(model, frames))

    def _load(self, model: str) -> "FeatureExtractor":
        from surglake.inference.features import FeatureExtractor

        network = FeatureExtractor(self._bundle(model))
        network.features([self._blank(model)])
        return network


class Segmentation(_ImageStage):
    def prepare(self, model: str) -> None:
        self._network(self._bundle(model).manifest.parents["segmenter"])

    def masks(self, model: str, frames: Sequence[bytes]) -> Masks:
        network: Segmenter = self._network(self._bundle(model).manifest.parents["segmenter"])
        jpegs, size = self._jpegs(model, frames), network.batch_size
        masks, embeddings = zip(
            *(network.masks(jpegs[at : at + size]) for at in range(0, len(jpegs), size)), strict=True
        )
        joined = None if embeddings[0] is None else np.concatenate(embeddings)
        return [mask for some in masks for mask in some], joined

    def _load(self, model: str) -> "Segmenter":
        from surglake.inference.segmenter import Segmenter

        network = Segmenter(self._bundle(model))
        network.masks([self._blank(model)])
        return network


class Graphs(Stage):
    def graphs(self, model: str, segmented: Masks) -> tuple[np.ndarray, list[SceneGraph]]:
        """The temporal model's input, and the graphs that it describes."""
        bundle, (masks, embeddings) = self._bundle(model), segmented
        min_area = SegmenterSettings(**bundle.parents["segmenter"].manifest.settings).min_area
        graphs = [
            graph_from_mask(mask, min_area, None if embeddings is None else embeddings[index])
            for index, mask in enumerate(masks)
        ]
        manifest = bundle.manifest
        return describe(graphs, len(manifest.classes), manifest.network["embedding_width"]), graphs


class Temporal(Stage):
    def __init__(self, lake: Lake) -> None:
        super().__init__(lake)
        self._recognizer = remembered(self._load)

    def prepare(self, model: str) -> None:
        self._recognizer(model)

    def step(self, model: str, streams: Sequence[tuple[bytes, np.ndarray, int]]) -> list[Steps]:
        from surglake.inference.stream import step_streams

        return step_streams(self._recognizer(model), streams)

    def _load(self, model: str) -> "Recognizer":
        from surglake.inference.recognizer import Recognizer

        return Recognizer(self._bundle(model))

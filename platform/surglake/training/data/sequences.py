"""Whole videos as input and target sequences, for the TCN, the LSTM and the GCN."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Literal

import numpy as np
from cachetools import LRUCache

from surglake.inference.inputs import VideoInputs, video_inputs
from surglake.lake import Lake
from surglake.lake.pools import Pool
from surglake.timeline import UNLABELLED, phase_ids
from surglake_schemas.errors import SurglakeError
from surglake_schemas.manifest import Manifest
from surglake_schemas.records import Video

_CACHE_BYTES = 2 * 2**30
# One for the process, so that a sweep's trials share it. Larger datasets are read again each epoch.
_loaded: LRUCache[object, np.ndarray] = LRUCache(_CACHE_BYTES, lambda array: min(array.nbytes, _CACHE_BYTES))


class MissingInputs(SurglakeError):
    """Some videos to learn from have no current features or graphs."""

    def __init__(self, dataset: str, inputs: Mapping[str, str], videos: Sequence[str]) -> None:
        super().__init__(dataset, inputs, videos)
        products: dict[str, Literal["features", "graphs"]] = {
            "features": "features",
            "scene_graphs": "graphs",
        }
        self.dataset, self.videos = dataset, videos
        self.sources = {products[table]: source for table, source in inputs.items() if table in products}
        """By what `extract` calls each table: whose rows."""

    def __str__(self) -> str:
        commands = " and ".join(
            f"`surglake extract {product} --dataset {self.dataset} --model {source}`"
            if "@" in source
            else f"`surglake extract {product} --dataset {self.dataset}`"
            for product, source in self.sources.items()
        )
        return f"{len(self.videos)} videos, such as {self.videos[0]}, have no current input: run {commands}"


@dataclass(frozen=True)
class LabelledSequence:
    source: VideoInputs
    manifest: Manifest
    targets: np.ndarray
    """(T,) phase ids, with at least one labelled."""

    def truth(self) -> np.ndarray:
        """`targets` without the labels that a model made."""
        return phase_ids(self.source.labels, self.source.grid()[1], self.manifest.phases)

    def inputs(self) -> np.ndarray:
        """(T, width) float32. It is shared: do not write to it."""
        video, manifest = self.source.video, self.manifest
        made_from = manifest.trained_on[video.key]
        files = tuple(stored.files[0].path for stored in self.source.stored.values())
        key = (made_from, files, tuple(manifest.tools), manifest.network.get("embedding_width"))
        if key not in _loaded:
            _loaded[key] = self.source.load(manifest)
        return _loaded[key]


def find_sources(lake: Lake, manifest: Manifest, videos: Sequence[Video]) -> list[VideoInputs]:
    """For planning. Leaving out a video whose extraction is not done would silently change the model."""
    sources = []
    for dataset, group in groupby(videos, lambda video: video.dataset):
        found, own = video_inputs(lake, dataset, manifest.inputs), list(group)
        if missing := [video.video_id for video in own if video.video_id not in found]:
            raise MissingInputs(dataset, manifest.inputs, missing)
        sources += [replace(found[video.video_id], video=video) for video in own]
    return sources


def training_sources(lake: Lake, manifest: Manifest, videos: Sequence[Video]) -> list[VideoInputs]:
    """The same, with the labels of pooled datasets in the model's names."""
    pool = Pool.of(lake, manifest.datasets)
    return [
        replace(source, labels=pool.translated(source.video.dataset, source.labels))
        for source in find_sources(lake, manifest, videos)
    ]


def labelled_sequences(
    sources: Sequence[VideoInputs], manifest: Manifest, split: str
) -> list[LabelledSequence]:
    """For a task. Model-made labels are learnt from only on request, and never validated against."""
    unconfirmed = split == "train" and manifest.settings.get("learn_unconfirmed", False)
    sequences = [
        LabelledSequence(
            source, manifest, phase_ids(source.labels, source.grid()[1], manifest.phases, unconfirmed)
        )
        for source in sources
        if source.video.split == split
    ]
    return [sequence for sequence in sequences if (sequence.targets != UNLABELLED).any()]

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
from surglake.timeline import UNLABELLED, phase_ids, timestamp_ids
from surglake.training.data.timestamps import fill_between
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
        """`targets` without the labels that a model made, or that were inferred from timestamps."""
        return phase_ids(self.source.labels, self.source.grid()[1], self.manifest.phases)

    def clicks(self) -> np.ndarray:
        """(T,) the phase of each sample that has a timestamp."""
        return timestamp_ids(self.source.labels, self.source.grid()[1], self.manifest.phases)

    def stand_in_truth(self) -> np.ndarray:
        """To calibrate on, and never to score: `truth`, with whatever timestamps add to it."""
        return self.targets if self.source.labels.timestamps else self.truth()

    def shows_surgery(self) -> np.ndarray:
        """(T,) bool. Before the first timestamp and after the last, the camera may be anywhere."""
        if not self.source.labels.timestamps:
            return np.not_equal(self.targets, UNLABELLED)
        given = np.maximum(self.truth(), self.clicks()) != UNLABELLED
        between = np.logical_or.accumulate(given) & np.logical_or.accumulate(given[::-1])[::-1]
        return np.logical_and(between, self.targets != UNLABELLED)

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

    def sequences_of(wanted: str) -> list[LabelledSequence]:
        return [
            LabelledSequence(
                source,
                manifest,
                phase_ids(labels, source.grid()[1], manifest.phases, unconfirmed and not labels.timestamps),
            )
            for source in sources
            for labels in [source.labels]
            if source.video.split == wanted
        ]

    sequences = sequences_of(split)
    if any(sequence.source.labels.timestamps for sequence in sequences):
        # Training videos help to place the validation videos' boundaries, but not the other way round.
        everyone = sequences if split == "train" else [*sequences, *sequences_of("train")]
        filled = fill_between(
            [sequence.targets for sequence in everyone],
            [sequence.clicks() for sequence in everyone],
            lambda n: everyone[n].inputs(),
            phase_count=len(manifest.phases),
            fps=manifest.sampling.fps,
            spotted_tools=manifest.network.get("spotted_tools", 0),
        )
        sequences = [replace(s, targets=targets) for s, targets in zip(sequences, filled, strict=False)]
    return [sequence for sequence in sequences if (sequence.targets != UNLABELLED).any()]

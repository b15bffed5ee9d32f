"""Masks and features together, for a segmenter and a backbone that share a trunk."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from surglake.bundle import Bundle
from surglake.extraction.fill import Filled, commit_results, missing_slots
from surglake.extraction.frames import fill_from_frames
from surglake.extraction.masks import compressed
from surglake.extraction.stages import Piece, Runner, Stages, Written, on_threads
from surglake.lake import Lake
from surglake.lake.samples import Columns, Slot
from surglake.scheduling import WriteResult
from surglake_schemas.tables import FEATURES, MASKS


@dataclass(frozen=True)
class _Results(WriteResult):
    """Of a piece's masks, with that of its features."""

    features: WriteResult | None = None


@dataclass(frozen=True)
class _TwoTables(Stages):
    feature_slots: Mapping[str, Slot] = field(default_factory=dict)

    def write(self, piece: Piece) -> Written:
        rows, masks = super().write(piece)
        other = replace(piece, slot=self.feature_slots[piece.slot.video_id])
        _, features = Stages(self.size, self.network).write(other)
        return Written(rows, _Results(**vars(masks), features=features))


def extract_masks_and_features(
    lake: Lake,
    dataset: str,
    segmenter: Bundle,
    backbone: Bundle,
    run: Runner = on_threads,
    only: Collection[str] | None = None,
) -> list[Filled]:
    """For the videos that lack both. The others are left to `extract_masks` and `extract_features`."""
    videos = [video_id for video_id in lake.frames(dataset) if only is None or video_id in only]
    features, slots = missing_slots(lake, FEATURES, dataset, backbone.id, videos)
    size = (backbone.manifest.settings["size_px"],) * 2
    stages = _TwoTables(size, partial(_infer, segmenter, backbone), compressed, slots)
    expected: dict[str, int] = {}
    written: dict[tuple[str, range], WriteResult] = {}

    def run_and_collect(stages: Stages, pieces: Sequence[Piece]) -> Iterator[Written]:
        expected.update(Counter(piece.slot.video_id for piece in pieces))
        for rows, result in run(stages, pieces):
            if isinstance(result, _Results) and result.features:
                written[result.slot.video_id, rows] = result.features
            yield Written(rows, result)

    try:
        masks = fill_from_frames(lake, MASKS, dataset, segmenter, stages, run_and_collect, slots.keys())
    finally:
        commit_results(lake, FEATURES, dataset, features, written.values(), expected)
    return [features, masks]


def _infer(segmenter: Bundle, backbone: Bundle, piece: Piece) -> Columns:
    from surglake.inference.model_cache import loaded
    from surglake.inference.segmenter import Segmenter, SharedPass
    from surglake.inference.spotting import load_spotter
    from surglake.models.pixels import as_batch
    from surglake.models.runtime import PRECISION_NAMES, fast_dtype

    network = loaded(Segmenter, segmenter)
    both = SharedPass(network, backbone.manifest, loaded(load_spotter, backbone))
    batches = [
        both.vectors_and_masks(
            as_batch(pixels, network.device), piece.sizes[part], piece.views and piece.views[part]
        )
        for part, pixels in piece.batches(network.batch_size)
    ]
    return {
        "vector": np.concatenate([vectors for vectors, _ in batches]),
        "precision": [PRECISION_NAMES[fast_dtype(network.device)]] * len(piece.rows),
        "mask": [mask for _, (masks, *_) in batches for mask in masks],
    }

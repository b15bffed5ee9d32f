"""Frames to feature vectors."""

from collections.abc import Collection
from functools import partial

import numpy as np

from surglake.bundle import Bundle
from surglake.devices import CPU, choose_device
from surglake.extraction.fill import Filled
from surglake.extraction.frames import fill_from_frames
from surglake.extraction.patches import fill_from_cache, infer_and_keep, open_cache
from surglake.extraction.stages import Piece, Runner, Stages, on_threads
from surglake.lake import Lake
from surglake.lake.patches import PatchCache
from surglake.lake.samples import Columns
from surglake_schemas.tables import FEATURES


def extract_features(
    lake: Lake, dataset: str, backbone: Bundle, run: Runner = on_threads, only: Collection[str] | None = None
) -> Filled:
    """`only` limits it to these videos."""
    cache = open_cache(lake, dataset, backbone, only)
    cached = fill_from_cache(lake, dataset, backbone, cache, only) if cache else []
    stages = Stages((backbone.manifest.settings["size_px"],) * 2, partial(_infer, backbone, cache))
    report = fill_from_frames(lake, FEATURES, dataset, backbone, stages, run, only)
    report.computed += cached
    report.unchanged = [video_id for video_id in report.unchanged if video_id not in cached]
    return report


def _infer(backbone: Bundle, cache: PatchCache | None, piece: Piece) -> Columns:
    from surglake.inference.features import FeatureExtractor
    from surglake.inference.model_cache import loaded
    from surglake.inference.spotting import PatchNetwork

    # A GPU runs the trunk about as fast as a disk would give its patches.
    if (
        cache
        and piece.slot.root == cache.root
        and choose_device() == CPU
        and cache.make_room(piece.slot.dataset)
    ):
        return infer_and_keep(loaded(PatchNetwork, backbone).network, cache, piece)
    extractor = loaded(FeatureExtractor, backbone)
    vectors = np.concatenate([extractor.vectors(pixels) for _, pixels in piece.batches(extractor.batch_size)])
    return {"vector": vectors, "precision": [extractor.precision] * len(vectors)}

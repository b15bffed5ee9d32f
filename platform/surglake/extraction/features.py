"""Frames to feature vectors."""

from collections.abc import Collection
from functools import partial

import numpy as np

from surglake.bundle import Bundle
from surglake.extraction.fill import Filled
from surglake.extraction.frames import fill_from_frames
from surglake.extraction.stages import Piece, Runner, Stages, on_threads
from surglake.lake import Lake
from surglake.lake.samples import Columns
from surglake_schemas.tables import FEATURES


def extract_features(
    lake: Lake, dataset: str, backbone: Bundle, run: Runner = on_threads, only: Collection[str] | None = None
) -> Filled:
    """`only` limits it to these videos."""
    stages = Stages((backbone.manifest.settings["size_px"],) * 2, partial(_infer, backbone))
    return fill_from_frames(lake, FEATURES, dataset, backbone, stages, run, only)


def _infer(backbone: Bundle, piece: Piece) -> Columns:
    from surglake.inference.features import FeatureExtractor
    from surglake.inference.model_cache import loaded

    extractor = loaded(FeatureExtractor, backbone)
    vectors = np.concatenate([extractor.vectors(pixels) for _, pixels in piece.batches(extractor.batch_size)])
    return {"vector": vectors, "precision": [extractor.precision] * len(vectors)}

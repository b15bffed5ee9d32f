"""Frames to masks."""

from collections.abc import Collection
from functools import partial

import numpy as np

from surglake.bundle import Bundle
from surglake.extraction.fill import Filled
from surglake.extraction.frames import fill_from_frames
from surglake.extraction.stages import Piece, Runner, Stages, on_threads
from surglake.lake import Lake
from surglake.lake.samples import Columns
from surglake.masks import encode_mask
from surglake_schemas.tables import MASKS


def extract_masks(
    lake: Lake, dataset: str, segmenter: Bundle, run: Runner = on_threads, only: Collection[str] | None = None
) -> Filled:
    """`only` limits it to these videos. The segmenter may come from another dataset."""
    size = segmenter.manifest.network["height_px"], segmenter.manifest.network["width_px"]
    stages = Stages(size, partial(_infer, segmenter), compressed)
    return fill_from_frames(lake, MASKS, dataset, segmenter, stages, run, only)


def _infer(bundle: Bundle, piece: Piece) -> Columns:
    from surglake.inference.model_cache import loaded
    from surglake.inference.segmenter import Segmenter

    segmenter = loaded(Segmenter, bundle)
    batches = [
        segmenter.masks_of(pixels, piece.sizes[part], piece.views and piece.views[part])
        for part, pixels in piece.batches(segmenter.batch_size)
    ]
    embeddings = [found.reshape(len(found), -1) for _, found, _ in batches if found is not None]
    return {
        "mask": [mask for masks, *_ in batches for mask in masks],
        "embeddings": np.concatenate(embeddings) if embeddings else None,
    }


def compressed(columns: Columns) -> Columns:
    return {**columns, "png": list(map(encode_mask, columns["mask"]))}

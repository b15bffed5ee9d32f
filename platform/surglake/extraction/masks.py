"""Frames to masks."""

from collections.abc import Collection, Iterator
from functools import partial

from surglake.bundle import Bundle
from surglake.extraction.fill import Filled, fill
from surglake.extraction.frames import FRAMES_PER_TASK, frame_sources
from surglake.inference.pictures import Pictures
from surglake.lake import Lake
from surglake.lake.samples import Columns
from surglake.masks import encode_mask
from surglake.scheduling import Mapper
from surglake_schemas.tables import MASKS


def extract_masks(
    lake: Lake, dataset: str, segmenter: Bundle, mapper: Mapper = map, only: Collection[str] | None = None
) -> Filled:
    """`only` limits it to these videos. The segmenter may come from another dataset."""
    sources = frame_sources(lake, MASKS, dataset, segmenter, mapper, only)
    compute = partial(_compute, segmenter)
    return fill(lake, MASKS, dataset, segmenter.id, sources, compute, mapper, FRAMES_PER_TASK)


def _compute(bundle: Bundle, pictures: Pictures, rows: range) -> Iterator[Columns]:
    from surglake.inference.model_cache import loaded
    from surglake.inference.segmenter import Segmenter

    segmenter = loaded(Segmenter, bundle)
    for jpegs, views, columns in pictures.batches(segmenter.batch_size, rows):
        masks, embeddings, _ = segmenter.masks(jpegs, views)
        yield {
            **columns,
            "png": [encode_mask(mask) for mask in masks],
            "embeddings": None if embeddings is None else embeddings.reshape(len(masks), -1),
        }

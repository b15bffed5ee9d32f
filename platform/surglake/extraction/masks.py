"""Frames to masks."""

from collections.abc import Collection, Iterator
from functools import partial

from surglake.bundle import Bundle
from surglake.extraction.fill import Filled, fill
from surglake.lake import Lake
from surglake.lake.samples import Columns, Stored
from surglake.masks import encode_mask
from surglake.scheduling import Mapper
from surglake_schemas.tables import MASKS

_FRAMES_PER_TASK = 256


def extract_masks(
    lake: Lake, dataset: str, segmenter: Bundle, mapper: Mapper = map, only: Collection[str] | None = None
) -> Filled:
    """`only` limits it to these videos. The segmenter may come from another dataset."""
    sources = {v: (rows, len(rows)) for v, rows in lake.frames(dataset).items() if only is None or v in only}
    compute = partial(_compute, segmenter)
    return fill(lake, MASKS, dataset, segmenter.id, sources, compute, mapper, _FRAMES_PER_TASK)


def _compute(bundle: Bundle, frames: Stored, rows: range) -> Iterator[Columns]:
    from surglake.inference.model_cache import loaded
    from surglake.inference.segmenter import Segmenter

    segmenter = loaded(Segmenter, bundle)
    for batch in frames.batches(
        ["frame_index", "time_s", "jpeg"], segmenter.batch_size, rows.start, rows.stop
    ):
        columns = batch.to_pydict()
        masks, embeddings = segmenter.masks(columns["jpeg"])
        yield {
            **columns,
            "png": [encode_mask(mask) for mask in masks],
            "embeddings": None if embeddings is None else embeddings.reshape(len(masks), -1),
        }

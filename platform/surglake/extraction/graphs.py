"""Stored masks to static scene graphs."""

from collections.abc import Collection, Iterator
from functools import partial

import numpy as np

from surglake.bundle import Bundle
from surglake.extraction.fill import Filled, fill
from surglake.graphs.static import graph_from_mask
from surglake.lake import Lake
from surglake.lake.samples import Columns, Stored
from surglake.lake.stored_graphs import graph_columns
from surglake.masks import decode_mask
from surglake.scheduling import Mapper
from surglake_schemas.errors import UsageError
from surglake_schemas.tables import GROUND_TRUTH, MASKS, SCENE_GRAPHS

_MASKS_PER_TASK = 2048
_MASKS_PER_READ = 64


def extract_graphs(
    lake: Lake,
    dataset: str,
    segmenter: Bundle | None,
    mapper: Mapper = map,
    only: Collection[str] | None = None,
) -> Filled:
    """From the segmenter's current masks; with no segmenter, from ground-truth masks."""
    source = segmenter.id if segmenter else GROUND_TRUTH
    masks = lake.current(MASKS, dataset, source)
    if not masks and segmenter is None:
        raise UsageError(
            f"{dataset!r} has no masks of its own: name a segmenter with the option `model`. "
            "`surglake train segmenter` makes one from any dataset that has masks"
        )
    sources = {v: (rows, len(rows)) for v, rows in masks.items() if only is None or v in only}
    return fill(
        lake, SCENE_GRAPHS, dataset, source, sources, partial(_compute, segmenter), mapper, _MASKS_PER_TASK
    )


def _compute(segmenter: Bundle | None, masks: Stored, rows: range) -> Iterator[Columns]:
    min_area = segmenter.manifest.settings["min_area"] if segmenter else 0.0
    width = segmenter.manifest.network["embedding_width"] if segmenter else 0
    columns = ["frame_index", "time_s", "png", "embeddings", "picture", "has_signal"]
    for batch in masks.batches(columns, _MASKS_PER_READ, rows.start, rows.stop):
        graphs = [
            graph_from_mask(
                decode_mask(row["png"]),
                min_area,
                np.reshape(embeddings, (-1, width)) if width else None,
                row["picture"],
                row["has_signal"],
            )
            for row, embeddings in zip(
                batch.drop_columns("embeddings").to_pylist(), batch["embeddings"].to_numpy(), strict=True
            )
        ]
        yield {**batch.select(["frame_index", "time_s"]).to_pydict(), **graph_columns(graphs)}

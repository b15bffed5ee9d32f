"""Frames to feature vectors."""

from collections.abc import Collection, Iterator
from functools import partial

from surglake.bundle import Bundle
from surglake.extraction.fill import Filled, fill
from surglake.lake import Lake
from surglake.lake.samples import Columns, Stored
from surglake.scheduling import Mapper
from surglake_schemas.tables import FEATURES

_FRAMES_PER_TASK = 256


def extract_features(
    lake: Lake, dataset: str, backbone: Bundle, mapper: Mapper = map, only: Collection[str] | None = None
) -> Filled:
    """`only` limits it to these videos."""
    sources = {
        v: (frames, len(frames)) for v, frames in lake.frames(dataset).items() if only is None or v in only
    }
    return fill(
        lake, FEATURES, dataset, backbone.id, sources, partial(_compute, backbone), mapper, _FRAMES_PER_TASK
    )


def _compute(backbone: Bundle, frames: Stored, rows: range) -> Iterator[Columns]:
    from surglake.inference.features import FeatureExtractor
    from surglake.inference.model_cache import loaded

    extractor = loaded(FeatureExtractor, backbone)
    for batch in frames.batches(
        ["frame_index", "time_s", "jpeg"], extractor.batch_size, rows.start, rows.stop
    ):
        columns = batch.to_pydict()
        vectors = extractor.encode(columns["jpeg"]).vectors
        yield {**columns, "vector": vectors, "precision": [extractor.precision] * len(vectors)}

"""Frames to feature vectors."""

from collections.abc import Collection, Iterator
from functools import partial

from surglake.bundle import Bundle
from surglake.extraction.fill import Filled, fill
from surglake.extraction.frames import FRAMES_PER_TASK, frame_sources
from surglake.inference.pictures import Pictures
from surglake.lake import Lake
from surglake.lake.samples import Columns
from surglake.scheduling import Mapper
from surglake_schemas.tables import FEATURES


def extract_features(
    lake: Lake, dataset: str, backbone: Bundle, mapper: Mapper = map, only: Collection[str] | None = None
) -> Filled:
    """`only` limits it to these videos."""
    sources = frame_sources(lake, FEATURES, dataset, backbone, mapper, only)
    compute = partial(_compute, backbone)
    return fill(lake, FEATURES, dataset, backbone.id, sources, compute, mapper, FRAMES_PER_TASK)


def _compute(backbone: Bundle, pictures: Pictures, rows: range) -> Iterator[Columns]:
    from surglake.inference.features import FeatureExtractor
    from surglake.inference.model_cache import loaded

    extractor = loaded(FeatureExtractor, backbone)
    for jpegs, views, columns in pictures.batches(extractor.batch_size, rows):
        vectors = extractor.encode(jpegs, views).vectors
        yield {**columns, "vector": vectors, "precision": [extractor.precision] * len(vectors)}

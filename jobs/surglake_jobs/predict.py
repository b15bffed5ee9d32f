"""A model's answers for a whole dataset, on Ray Data."""

from functools import partial

from surglake.bundle import Bundle
from surglake.extraction.fill import Filled
from surglake.extraction.predictions import check_fits, extract_predictions
from surglake.lake import Lake
from surglake_jobs.cluster import check_reachable
from surglake_jobs.extract import extract
from surglake_jobs.mapping import ray_map
from surglake_schemas.manifest import PHASE_KINDS
from surglake_schemas.tables import SCENE_GRAPHS


def predict_dataset(lake: Lake, model: Bundle | str, dataset: str, split: str | None = None) -> Filled:
    """Fill `predictions` (for a segmenter, `masks`), and first what the model reads. None is all splits."""
    check_reachable(lake)
    bundle = lake.models.registered(model, [*PHASE_KINDS, "segmenter"]) if isinstance(model, str) else model
    only = {video.video_id for video in lake.videos(dataset, None if split == "all" else split)}
    if bundle.manifest.kind == "segmenter":
        return extract(lake, "masks", dataset, bundle, only)[0]
    check_fits(lake, dataset, bundle, only)
    earlier = []
    if "backbone" in bundle.parents:
        earlier += extract(lake, "features", dataset, bundle.parents["backbone"], only)
    if SCENE_GRAPHS.name in bundle.manifest.inputs:
        earlier += extract(lake, "graphs", dataset, bundle.parents.get("segmenter"), only)
    report = extract_predictions(lake, dataset, bundle, only, partial(ray_map, label="Predictions"))
    for step in reversed(earlier):
        report.failed |= step.failed  # The first cause says most.
    return report

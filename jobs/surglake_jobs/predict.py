"""A model's answers for a whole dataset, on Ray Data."""

import logging
from functools import partial

from surglake.bundle import Bundle
from surglake.extraction.fill import Filled
from surglake.extraction.predictions import check_fits, extract_predictions
from surglake.lake import Lake
from surglake.lake.freshness import lacking_masks
from surglake.lake.repair import mending
from surglake_jobs.cluster import check_reachable
from surglake_jobs.extract import extract, extract_inputs, failures_of
from surglake_jobs.mapping import job_map
from surglake_schemas.manifest import PHASE_MODEL


@mending
def predict_dataset(lake: Lake, model: Bundle | str, dataset: str, split: str | None = None) -> Filled:
    """Fill `predictions` (for a segmenter, `masks`), and first what the model reads. None is all splits."""
    check_reachable(lake)
    bundle = lake.models.registered(model, [PHASE_MODEL, "segmenter"]) if isinstance(model, str) else model
    only = {video.video_id for video in lake.videos(dataset, None if split == "all" else split)}
    if bundle.manifest.role == "segmenter":
        return extract(lake, "masks", dataset, bundle, only)[0]
    if unmasked := only & lacking_masks(lake, dataset, bundle.manifest.inputs):
        logging.getLogger("surglake").warning(
            "Note: %s reads labelled masks, so it skips the %d videos that have none",
            bundle.id,
            len(unmasked),
        )
        only -= unmasked
    check_fits(lake, dataset, bundle, only)
    earlier = extract_inputs(lake, dataset, bundle, only)
    report = extract_predictions(
        lake, dataset, bundle, only, partial(job_map, label="Predictions", uses_torch=True)
    )
    report.failed = failures_of([*earlier, report])
    return report

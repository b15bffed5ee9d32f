"""Comparing a version with the live one, after extracting what the two read."""

import logging

from surglake.bundle import Bundle
from surglake.extraction.predictions import check_fits
from surglake.lake import Lake
from surglake.training.promotion import Comparison, Incomparable, check_comparable, compare, fair_videos
from surglake_jobs.extract import extract_inputs, require_extracted
from surglake_schemas.errors import StorageError, SurglakeError
from surglake_schemas.records import Video


def compare_with_live(lake: Lake, live: Bundle, new: Bundle, dataset: str | None = None) -> list[Comparison]:
    """On `dataset`: by default each that `new` was trained on, or else `live`, or else the only one."""
    check_comparable(live, new)
    known = [record.dataset for record in lake.datasets()]
    if not known:
        raise Incomparable("this lake holds no labelled video")
    of_new, of_live = ([name for name in model.manifest.datasets if name in known] for model in (new, live))
    homes = [] if dataset else of_new or of_live
    comparisons, reasons = [], []
    for name in homes or [lake.dataset(dataset).dataset]:
        try:
            videos = fair_videos(lake, name, live, new)
        except Incomparable as reason:
            reasons.append(reason)
        else:
            comparisons.append(_compare_on(lake, name, live, new, videos))
    if not comparisons:
        raise reasons[0]
    for reason_left_out in reasons:
        logging.getLogger("surglake").warning("Not compared: %s", reason_left_out)
    return comparisons


def _compare_on(lake: Lake, dataset: str, live: Bundle, new: Bundle, videos: list[Video]) -> Comparison:
    ids = {video.video_id for video in videos}
    try:
        for model in (live, new):
            check_fits(lake, dataset, model, ids)
            require_extracted(extract_inputs(lake, dataset, model, ids), ids)
        return compare(lake, dataset, live, new, videos)
    except StorageError:
        raise
    except SurglakeError as error:
        raise Incomparable(str(error)) from error

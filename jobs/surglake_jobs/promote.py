"""Comparing a version with the live one, after extracting what the two read."""

from surglake.bundle import Bundle
from surglake.extraction.predictions import check_fits
from surglake.lake import Lake
from surglake.training.promotion import Comparison, Incomparable, check_comparable, compare, fair_videos
from surglake_jobs.extract import extract_inputs, require_extracted
from surglake_schemas.errors import StorageError, SurglakeError


def compare_with_live(lake: Lake, live: Bundle, new: Bundle, dataset: str | None = None) -> Comparison:
    """On `dataset`: by default the one that `new` was trained on, or else `live`, or else the only one."""
    check_comparable(live, new)
    known = [record.dataset for record in lake.datasets()]
    if not known:
        raise Incomparable("this lake holds no labelled video")
    homes = (model.manifest.dataset for model in (new, live) if model.manifest.dataset in known)
    dataset = lake.dataset(dataset or next(homes, None)).dataset
    videos = fair_videos(lake, dataset, live, new)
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

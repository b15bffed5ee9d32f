"""Making an int8 model, with its check on Ray Data."""

from functools import partial

from surglake.bundle import Bundle
from surglake.extraction.predictions import check_fits
from surglake.lake import Lake
from surglake.training import quantizing
from surglake_jobs.extract import extract_inputs, require_extracted
from surglake_jobs.mapping import job_map


def quantize(lake: Lake, model: Bundle, dataset: str, name: str) -> Bundle:
    checked = {video.video_id for video in quantizing.check_quantizable(lake, model, dataset, name)}
    check_fits(lake, dataset, model, checked)
    require_extracted(extract_inputs(lake, dataset, model, checked), checked)
    return quantizing.quantize(
        lake, model, dataset, name, partial(job_map, label="Checking", uses_torch=True)
    )

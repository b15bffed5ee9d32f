"""Making an int8 model, with its check on Ray Data."""

from functools import partial

from surglake.bundle import Bundle
from surglake.extraction.predictions import check_fits
from surglake.inference.inputs import VideoInputs
from surglake.lake import Lake
from surglake.lake.samples import Stored
from surglake.training import quantizing
from surglake_jobs.extract import extract_inputs, require_extracted
from surglake_jobs.mapping import FRAME_COST_S, job_map


def quantize(lake: Lake, model: Bundle, dataset: str, name: str) -> Bundle:
    checked = {video.video_id for video in quantizing.check_quantizable(lake, model, dataset, name)}
    check_fits(lake, dataset, model, checked)
    require_extracted(extract_inputs(lake, dataset, model, checked), checked)
    mapper = partial(job_map, label="Checking", uses_torch=True, cost_of=_cost_s)
    return quantizing.quantize(lake, model, dataset, name, mapper)


def _cost_s(work: tuple[VideoInputs, Stored]) -> float:
    return len(work[1]) * FRAME_COST_S / 2

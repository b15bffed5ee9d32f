"""Extraction on Ray Data."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import Literal

from surglake.bundle import Bundle
from surglake.extraction.features import extract_features
from surglake.extraction.fill import Filled
from surglake.lake import Lake
from surglake.lake.repair import mending
from surglake.scoring.result import listed
from surglake_jobs.cluster import check_reachable
from surglake_jobs.frame_pipeline import run_stages
from surglake_jobs.mapping import FRAME_COST_S, job_map
from surglake_schemas.errors import SurglakeError, UsageError
from surglake_schemas.manifest import INT8, Role
from surglake_schemas.tables import SCENE_GRAPHS

Product = Literal["features", "masks", "graphs"]


@mending
def extract(
    lake: Lake, product: Product, dataset: str, model: Bundle | None, only: Collection[str] | None = None
) -> list[Filled]:
    """One report for each table filled. With no model, graphs come from ground-truth masks."""
    check_reachable(lake)
    if model is None and product != "graphs":
        kind = "backbone" if product == "features" else "segmenter"
        raise UsageError(f"There is no {kind} to make {product} with: run `surglake train {kind}`")
    if model is not None and not lake.frames(dataset):
        raise UsageError(f"{dataset!r} has no frames for {model.id} to read")
    reports = []
    if model is not None and product == "features":
        is_int8 = model.manifest.precision == INT8
        cost_s = FRAME_COST_S / 2 if is_int8 else FRAME_COST_S
        run = partial(run_stages, label="Features", frame_cost_s=cost_s, use_gpu=not is_int8)
        reports.append(extract_features(lake, dataset, model, run, only))
    elif model is not None:
        from surglake.extraction.masks import extract_masks

        run = partial(run_stages, label="Masks", frame_cost_s=FRAME_COST_S, use_gpu=True)
        reports.append(extract_masks(lake, dataset, model, run, only))
    if product == "graphs":
        from surglake.extraction.graphs import extract_graphs

        reports.append(extract_graphs(lake, dataset, model, partial(job_map, label="Graphs"), only))
    return reports


@mending
def extract_in_one_pass(
    lake: Lake, dataset: str, parts: Mapping[Role, Bundle], only: Collection[str] | None = None
) -> None:
    """Ahead of `extract`, for parts that share a trunk. That does the rest, and reports failures."""
    from surglake.extraction.shared_pass import extract_masks_and_features

    check_reachable(lake)
    run = partial(run_stages, label="Features and masks", frame_cost_s=FRAME_COST_S, use_gpu=True)
    extract_masks_and_features(lake, dataset, parts["segmenter"], parts["backbone"], run, only)


def extract_inputs(lake: Lake, dataset: str, model: Bundle, only: Collection[str]) -> list[Filled]:
    """Fill the tables that a phase model reads."""
    reports = []
    if model.manifest.shares_trunk:
        extract_in_one_pass(lake, dataset, model.parents, only)
    if "backbone" in model.parents:
        reports += extract(lake, "features", dataset, model.parents["backbone"], only)
    if SCENE_GRAPHS.name in model.manifest.inputs:
        reports += extract(lake, "graphs", dataset, model.parents.get("segmenter"), only)
    return reports


def failures_of(steps: Sequence[Filled]) -> dict[str, str]:
    """By video, the cause from the earliest step that failed on it, which says most."""
    return {video_id: cause for step in reversed(steps) for video_id, cause in step.failed.items()}


def require_extracted(steps: Sequence[Filled], needed: Collection[str]) -> None:
    """Stop with the cause if a video that the next step cannot do without has failed."""
    failed = {video_id: cause for video_id, cause in failures_of(steps).items() if video_id in needed}
    videos_by_cause = defaultdict(list)
    for video_id, cause in sorted(failed.items()):
        videos_by_cause[cause].append(video_id)
    if failed:
        causes = [f"{listed(videos)}: {cause}" for cause, videos in videos_by_cause.items()]
        raise SurglakeError(
            f"Extraction failed, and `surglake status` lists each case. {'; '.join(causes[:3])}"
        )

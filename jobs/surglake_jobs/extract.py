"""Extraction on Ray Data."""

from collections.abc import Collection
from functools import partial
from typing import Literal

from surglake.bundle import Bundle
from surglake.extraction.features import extract_features
from surglake.extraction.fill import Filled
from surglake.lake import Lake
from surglake_jobs.cluster import check_reachable
from surglake_jobs.mapping import job_map
from surglake_schemas.errors import UsageError
from surglake_schemas.manifest import INT8
from surglake_schemas.tables import SCENE_GRAPHS

Product = Literal["features", "masks", "graphs"]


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
        mapper = partial(job_map, label="Features", uses_torch=True, use_gpu=model.manifest.precision != INT8)
        reports.append(extract_features(lake, dataset, model, mapper, only))
    elif model is not None:
        from surglake.extraction.masks import extract_masks

        mapper = partial(job_map, label="Masks", uses_torch=True, use_gpu=True)
        reports.append(extract_masks(lake, dataset, model, mapper, only))
    if product == "graphs":
        from surglake.extraction.graphs import extract_graphs

        reports.append(extract_graphs(lake, dataset, model, partial(job_map, label="Graphs"), only))
    return reports


def extract_inputs(lake: Lake, dataset: str, model: Bundle, only: Collection[str]) -> list[Filled]:
    """Fill the tables that a phase model reads."""
    reports = []
    if "backbone" in model.parents:
        reports += extract(lake, "features", dataset, model.parents["backbone"], only)
    if SCENE_GRAPHS.name in model.manifest.inputs:
        reports += extract(lake, "graphs", dataset, model.parents.get("segmenter"), only)
    return reports

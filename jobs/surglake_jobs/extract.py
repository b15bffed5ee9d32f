"""Extraction on Ray Data."""

from collections.abc import Collection
from functools import partial
from typing import Literal

from surglake.bundle import Bundle
from surglake.extraction.features import extract_features
from surglake.extraction.fill import Filled
from surglake.lake import Lake
from surglake_jobs.cluster import check_reachable
from surglake_jobs.mapping import ray_map
from surglake_schemas.errors import UsageError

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
        reports.append(
            extract_features(lake, dataset, model, partial(ray_map, label="Features", use_gpu=True), only)
        )
    elif model is not None:
        from surglake.extraction.masks import extract_masks

        reports.append(
            extract_masks(lake, dataset, model, partial(ray_map, label="Masks", use_gpu=True), only)
        )
    if product == "graphs":
        from surglake.extraction.graphs import extract_graphs

        reports.append(extract_graphs(lake, dataset, model, partial(ray_map, label="Graphs"), only))
    return reports

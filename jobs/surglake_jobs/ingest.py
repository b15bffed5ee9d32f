"""Ingest on Ray Data."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from surglake import ingestion
from surglake.ingestion.bundles import Bundle
from surglake.lake import Lake
from surglake.storage import Location
from surglake_jobs.cluster import check_reachable, is_external
from surglake_jobs.mapping import ray_map
from surglake_schemas.errors import UsageError
from surglake_schemas.settings.ingest import IngestSettings

_SMALL_JOB_CPU_S = 15.0
"""Work under this is done before a Ray of our own would have started, so it stays in this process."""


def ingest(
    lake: Lake, source: Location, dataset: str | None, settings: IngestSettings, dry_run: bool = False
) -> ingestion.IngestReport:
    if not dry_run:
        check_reachable(lake)
        if (
            is_external()
            and source.is_local
            and not lake.root.is_local
            and os.environ.get("SURGLAKE_SHARED_LAKE") != "1"
        ):
            raise UsageError(
                f"The cluster's workers cannot see the local folder {source}. Copy it to s3://, "
                "or set SURGLAKE_SHARED_LAKE=1 if every node mounts it at this path"
            )
    return ingestion.ingest(lake, source, dataset, settings, _on_threads if dry_run else _on_ray, dry_run)


def _on_ray(function: Callable[[Bundle], Any], items: Iterable[Bundle]) -> Iterator[Any]:
    bundles = list(items)
    if not is_external() and sum(bundle.cost_s for bundle in bundles) < _SMALL_JOB_CPU_S:
        return _on_threads(function, bundles)
    return ray_map(function, bundles, "Ingesting")


def _on_threads(function: Callable[[Bundle], Any], bundles: Iterable[Bundle]) -> Iterator[Any]:
    with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
        yield from pool.map(function, bundles)

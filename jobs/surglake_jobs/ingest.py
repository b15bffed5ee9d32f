"""Ingest on Ray Data, or in this process where starting Ray would cost more than it gives."""

import logging
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from surglake import ingestion
from surglake.lake import Lake
from surglake.scheduling import WorkBatch
from surglake.storage import Location
from surglake_jobs.cluster import check_reachable, is_at_hand, shares_folders
from surglake_jobs.mapping import THREADS, job_map
from surglake_jobs.progress import progress_bar
from surglake_schemas.settings.ingest import IngestSettings

_SILENT_JOB_S = 2.0


def ingest(
    lake: Lake, source: Location, dataset: str | None, settings: IngestSettings, dry_run: bool = False
) -> ingestion.IngestReport:
    stays_here = dry_run
    if not dry_run:
        check_reachable(lake)
        if stays_here := source.is_local and not shares_folders():
            logging.getLogger("surglake").info(
                "The cluster's workers cannot see %s, so this machine reads it. To use them, copy it to "
                "s3://, or set SURGLAKE_SHARED_LAKE=1 if every node mounts it at this path",
                source,
            )
    return ingestion.ingest(lake, source, dataset, settings, partial(_map, stays_here), dry_run)


def _map(stays_here: bool, function: Callable[[WorkBatch], Any], items: Iterable[WorkBatch]) -> Iterator[Any]:
    batches = list(items)
    is_brief = sum(batch.cost_s for batch in batches) / THREADS < _SILENT_JOB_S
    if not stays_here and (is_at_hand() or not is_brief):
        yield from job_map(function, batches, "Ingesting")
        return
    with ThreadPoolExecutor(THREADS) as pool:
        if is_brief:
            yield from pool.map(function, batches)
            return
        with progress_bar("Ingesting", len(batches)) as show:
            for done, result in enumerate(pool.map(function, batches), 1):
                show(done)
                yield result

"""Ingest on Ray Data, or in this process where starting Ray would cost more than it gives."""

import ctypes
import logging
import os
import platform
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from surglake import ingestion
from surglake.ingestion.bundles import Bundle
from surglake.lake import Lake
from surglake.storage import Location
from surglake_jobs.cluster import check_reachable, is_external, shares_folders
from surglake_jobs.mapping import ray_map
from surglake_jobs.progress import progress_bar
from surglake_schemas.settings.ingest import IngestSettings

_SHORT_JOB_S = 60.0
"""Starting a Ray of our own would add more than 15% to a job shorter than this."""
_THREADS = min(8, os.cpu_count() or 1)
_SILENT_JOB_S = 2.0
_LARGE_BLOCK_BYTES = 1 << 20


def ingest(
    lake: Lake, source: Location, dataset: str | None, settings: IngestSettings, dry_run: bool = False
) -> ingestion.IngestReport:
    mapper = _on_threads if dry_run else _on_ray
    if is_external() and not dry_run:
        check_reachable(lake)
        if source.is_local and not shares_folders():
            logging.getLogger("surglake").info(
                "The cluster's workers cannot see %s, so this machine reads it. To use them, copy it to "
                "s3://, or set SURGLAKE_SHARED_LAKE=1 if every node mounts it at this path",
                source,
            )
            mapper = _on_threads
    return ingestion.ingest(lake, source, dataset, settings, mapper, dry_run)


def _on_ray(function: Callable[[Bundle], Any], items: Iterable[Bundle]) -> Iterator[Any]:
    bundles = list(items)
    if not is_external() and _duration_s(bundles) < _SHORT_JOB_S:
        return _on_threads(function, bundles)
    return ray_map(function, bundles, "Ingesting")


def _on_threads(function: Callable[[Bundle], Any], items: Iterable[Bundle]) -> Iterator[Any]:
    bundles = list(items)
    _return_large_blocks()
    with ThreadPoolExecutor(_THREADS) as pool:
        if _duration_s(bundles) < _SILENT_JOB_S:
            yield from pool.map(function, bundles)
            return
        with progress_bar("Ingesting", len(bundles)) as show:
            for done, result in enumerate(pool.map(function, bundles), 1):
                show(done)
                yield result


def _return_large_blocks() -> None:
    """glibc would keep what a long video's index once took, in the heap of every thread."""
    if platform.libc_ver()[0] == "glibc":
        mallopt, trim_threshold, mmap_threshold = ctypes.CDLL(None).mallopt, -1, -3
        mallopt(mmap_threshold, _LARGE_BLOCK_BYTES)
        mallopt(trim_threshold, 2 * _LARGE_BLOCK_BYTES)


def _duration_s(bundles: list[Bundle]) -> float:
    return sum(bundle.cost_s for bundle in bundles) / _THREADS

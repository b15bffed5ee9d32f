"""Merging small files, and deleting those that no version worth keeping holds."""

import time
from collections.abc import Collection
from dataclasses import dataclass

from surglake.lake import Lake
from surglake.lake.history import VersionSpan, data_files, version_spans
from surglake.lake.layout import BUNDLES
from surglake.lake.log_files import in_parallel
from surglake.storage import File
from surglake.upkeep.pins import pinned_versions
from surglake_schemas.tables import TABLES, SampleTable, Table

_DAY_S = 86400


@dataclass(frozen=True)
class Tidied:
    folder: str
    merged: int
    orphans: int
    superseded: int
    freed_bytes: int


def optimize(
    lake: Lake, orphan_age_s: float = _DAY_S, keep_days: float | None = None, dry_run: bool = False
) -> list[Tidied]:
    """One entry for each folder that changed.

    A younger orphan may be a running job's work. With `keep_days`, versions that ended longer ago than that
    lose their files, unless a model or an unfinished run pins them.
    """
    now = time.time()
    orphans_before_ns = (now - orphan_age_s) * 1e9
    pins = pinned_versions(lake)

    def clear(folder: str, merged: int, orphans: list[File], superseded: list[File]) -> Tidied:
        orphans = [file for file in orphans if file.mtime_ns <= orphans_before_ns]
        doomed = [*orphans, *superseded]
        if not dry_run:
            in_parallel(lambda file: file.location.delete(), doomed)
            if not lake.root.is_local:
                lake.root.bucket.abort_uploads((lake.root / folder).prefix, orphan_age_s)
        return Tidied(folder, merged, len(orphans), len(superseded), sum(file.size for file in doomed))

    def tidy(table: Table) -> Tidied:
        log = lake.log(table)
        merged = 0 if dry_run or isinstance(table, SampleTable) else lake.rows.compact(table)
        # Files are listed before the log is read, so that one committed in between is no orphan.
        files, past = data_files(log), version_spans(log)
        current = {file.path for file in log.files()}
        orphans = [file for path, file in files.items() if path not in past and path not in current]
        superseded = [
            files[path]
            for path, span in past.items()
            if keep_days is not None and path in files and path not in current
            if _is_forgotten(span, pins[table.name], now - keep_days * _DAY_S)
        ]
        if not dry_run:
            log.checkpoint()
        return clear(table.name, merged, orphans, superseded)

    # A folder that merely has a table's name is not ours to clear.
    tidied = [tidy(table) for table in TABLES.values() if lake.log(table).version() is not None]
    stored = (lake.root / BUNDLES).walk()
    if registered := {bundle.folder for bundle in lake.models.all()}:
        tidied.append(clear(BUNDLES, 0, [f for f in stored if f.location.parent not in registered], []))
    return [entry for entry in tidied if entry.merged or entry.orphans or entry.superseded]


def _is_forgotten(span: VersionSpan, pins: Collection[int], before_s: float) -> bool:
    if span.removed is None or span.removed_at_s > before_s:
        return False
    return not any(map(span.covers, pins))

"""Making a damaged table usable again from what is left of it. The jobs that filled it then do the rest."""

import json
import logging
import tempfile
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from functools import wraps
from itertools import pairwise
from typing import Concatenate, ParamSpec, TypeVar

import pyarrow as pa

from surglake.lake import Lake
from surglake.lake.delta import Log
from surglake.lake.history import VersionSpan, data_files, version_spans
from surglake.lake.log_files import LAST_CHECKPOINT, LOG_FOLDER, broken_entries, commit_file, entries
from surglake.lake.parquet import read_parquet, with_columns
from surglake.lake.rows import Key, Row
from surglake.storage import File, Location
from surglake_schemas.errors import DamageError, SurglakeError
from surglake_schemas.tables import ERASURES, MODELS, TABLES, VIDEOS, SampleTable, Table

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_LOST_COMMIT = json.dumps({"commitInfo": {"operation": "LOST"}}).encode() + b"\n"


def mending(
    job: Callable[Concatenate[Lake, Arguments], Result],
) -> Callable[Concatenate[Lake, Arguments], Result]:
    """A job that meets a damaged table repairs it, says so, and starts again."""

    @wraps(job)
    def run(lake: Lake, *arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        try:
            return job(lake, *arguments, **options)
        except DamageError:
            # A lost ban would let an erased video back in, so that is left to a person.
            if not (done := repair(lake, [table for table in TABLES.values() if table is not ERASURES])):
                raise
        for line in done:
            logging.getLogger("surglake").warning("Repaired: %s", line)
        return job(lake, *arguments, **options)

    return run


def repair(lake: Lake, tables: Iterable[Table] = TABLES.values()) -> list[str]:
    """One line for each table that was repaired, with what may be lost."""
    ordered = sorted(tables, key=lambda table: table is not ERASURES)  # The others' repairs read it.
    done = {table: outcome for table in ordered if (outcome := _repair(lake, table))}
    if any(table.keys == VIDEOS.keys for table in done):
        lake.rows.update(VIDEOS, lambda row: {**row, "label_hash": None})  # Ingest then reads every label.
    if MODELS in done:
        _drop_unregistered(lake)
    return [f"the table {table.name} was damaged, and {outcome}" for table, outcome in done.items()]


def _repair(lake: Lake, table: Table) -> str | None:
    log = lake.log(table)
    broken = broken_entries(log.location)
    lost = _patch_log(log, broken) if broken else []
    if isinstance(table, SampleTable):
        if lost:
            _drop_doubled(lake, table)
            return "lost a change, which the job that fills it will make again"
    elif (lost or unreadable_files(log)) and not _salvage(lake, table, lost):
        return "lost a change. A rerun restores what jobs wrote, but not what was saved on the review page"
    elif lost:
        return "its rows were found again"
    return "nothing was lost" if broken else None


def unreadable_files(log: Log) -> list[str]:
    """The paths of a small table's current files that are missing, cut off or altered."""
    paths = {file.path for file in log.files() if _read(log, file.path) is None}
    return [file.path for file in log.files() if file.path in paths]  # Not those that an erasure just took.


def _read(log: Log, path: str) -> pa.Table | None:
    with suppress(DamageError):
        return with_columns(read_parquet(log.location / path), log.table.schema)
    return None


def _patch_log(log: Log, broken: Collection[Location]) -> list[int]:
    """A lost commit becomes one that changes nothing. Returns those that no checkpoint makes up for."""
    commits, checkpoints = entries(log.location)
    whole = [version for version, file in checkpoints.items() if file.location not in broken]
    if checkpoints and not whole and 0 not in commits:
        raise SurglakeError(f"The log of {log.location} has lost its start: restore it from a backup")
    lost = []
    for file in broken:
        version = int(file.name[:20])
        if file.suffix == ".parquet":
            (log.location / LOG_FOLDER / LAST_CHECKPOINT).delete()
            file.delete()
        else:
            file.write_bytes(_LOST_COMMIT if version else _first_commit(log.table))
            lost.append(version)
    log.close()
    return [version for version in lost if version > max(whole, default=0)]


def _first_commit(table: Table) -> bytes:
    with tempfile.TemporaryDirectory() as scratch:
        log = Log(Location.of(scratch), table)
        log.fence()
        return commit_file(log.location, 0).read_bytes()


def _drop_doubled(lake: Lake, table: SampleTable) -> None:
    """A lost commit also loses its removals, which can leave a video's old files beside its new ones."""
    seen = set()
    for stored in lake.samples.all(table):
        slot = stored.slot
        starts = [int(file.path.partition("/")[2][:10]) for file in stored.files]
        overlaps = any(
            a + file.rows > b for (a, b), file in zip(pairwise(starts), stored.files, strict=False)
        )
        if overlaps or (slot.dataset, slot.video_id, slot.maker) in seen:
            lake.samples.remove(table, slot.dataset, [slot.video_id], slot.maker)
        seen.add((slot.dataset, slot.video_id, slot.maker))


def _salvage(lake: Lake, table: Table, lost: list[int]) -> bool:
    """Rebuild a small table from its files; the newest that has a key's rows wins. False if one is missing.

    A lost commit's file is still there, though no log names it. A lost file gives way to those it replaced.
    """
    log = lake.log(table)
    files, past, gone = data_files(log), version_spans(log), unreadable_files(log)
    dated = {file.path: past[file.path].added for file in log.files()}
    waiting = list(gone)
    while waiting:
        replaced_at = dated.pop(waiting.pop())
        earlier = {path: span.added for path, span in past.items() if span.removed == replaced_at}
        dated |= earlier
        waiting += [path for path in earlier if _read(log, path) is None]
    found = _files_of(lost, log, files, past)
    dated |= found
    newest: dict[Key, list[Row]] = {}
    for path in sorted(dated, key=lambda path: (dated[path], files[path].mtime_ns)):
        in_file: dict[Key, list[Row]] = {}
        for row in (_read(log, path) or table.schema.empty_table()).to_pylist():
            in_file.setdefault(tuple(row[name] for name in table.keys), []).append(row)
        newest |= in_file
    rows = [row for group in newest.values() for row in group]
    if table.is_about_videos:
        erased = lake.erased()
        rows = [row for row in rows if not erased.covers(row)]
    lake.rows.overwrite(table, rows)
    return not gone and len(found) >= len(lost)


def _files_of(
    lost: list[int], log: Log, files: dict[str, File], past: dict[str, VersionSpan]
) -> dict[str, int]:
    """The readable files that no log names, and that were written just before one of these commits."""
    if not lost:
        return {}
    commits = {v: file.mtime_ns for v, file in entries(log.location)[0].items() if v and v not in lost}
    found = {}
    for path, file in files.items():
        after = max((version for version, at_ns in commits.items() if at_ns <= file.mtime_ns), default=0)
        if path not in past and after + 1 in lost and _read(log, path) is not None:
            found[path] = after + 1
    return found


def _drop_unregistered(lake: Lake) -> None:
    """The next version of a lost model would get its number, and must not get its answers too."""
    registered = {bundle.id for bundle in lake.models.all()}
    for table in TABLES.values():
        for stored in lake.samples.all(table) if isinstance(table, SampleTable) else ():
            slot = stored.slot
            if slot.maker and "@" in slot.maker and slot.maker not in registered:
                lake.samples.remove(slot.table, slot.dataset, [slot.video_id], slot.maker)

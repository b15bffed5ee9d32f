"""Erasing a video from every table and every old version. A rerun finishes a broken erasure."""

import json
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

import pyarrow as pa

from surglake.lake import Lake
from surglake.lake.delta import Log
from surglake.lake.history import Add, data_files, in_parallel, lives, rewrite_log, same_size
from surglake.lake.parquet import read_parquet
from surglake.lake.rows import without
from surglake.reporting.report import report_folder
from surglake.storage import File
from surglake.training.runs import RUNS, planned_runs
from surglake.upkeep.subject import VIDEO_COLUMNS, Subject, VideoName
from surglake_schemas.records import video_key
from surglake_schemas.tables import ERASURES, TABLES, VIDEOS, SampleTable

ANALYSES = "analyses"


@dataclass(frozen=True)
class Erased:
    files_deleted: int
    files_rewritten: int
    reports_deleted: int
    uploads_deleted: int
    runs_deleted: int


def erase(lake: Lake, subject: Subject) -> Erased:
    now = datetime.now(UTC)
    # Labels that outlive their video file are known to ingest by the digest of their id.
    digests = {*subject.hashes, *(video_key(*video) for video in subject.videos)}
    lake.rows.replace(ERASURES, [{"content_hash": digest, "erased_at": now} for digest in sorted(digests)])
    sampled = [table for table in TABLES.values() if isinstance(table, SampleTable)]
    shared = [t for t in TABLES.values() if "video_id" in t.schema.names and t not in (*sampled, VIDEOS)]

    # Readers stop seeing the video with its row in `videos`, whose past goes last: a rerun starts from it.
    for table in (VIDEOS, *shared):
        lake.rows.delete(table, VIDEO_COLUMNS, subject.videos)
    deleted = 0
    for table in sampled:
        for dataset, video_id in subject.videos:
            lake.samples.remove(table, dataset, [video_id])
        deleted += _delete_samples(lake.log(table), subject)
    datasets = {dataset for dataset, _ in (*subject.videos, *subject.former_holders)}
    reports = [file for dataset in datasets for file in report_folder(lake, dataset).walk()]
    for report in reports:
        report.location.delete()
    uploads = _delete_uploads(lake, subject.hashes)
    runs = [folder for folder, manifest in planned_runs(lake).items() if subject.is_in(manifest)]
    for folder in runs:
        folder.delete_folder()
    rewritten = sum(_rewrite_past(lake.log(table), subject.videos) for table in (*shared, VIDEOS))

    if not lake.root.is_local:
        for name in (*TABLES, "reports", ANALYSES, RUNS):
            lake.root.bucket.delete_old_versions((lake.root / name).prefix)
    return Erased(deleted, rewritten, len(reports), uploads, len(runs))


def _delete_samples(log: Log, subject: Subject) -> int:
    """No such file holds two videos, so the files go, and with them the log entries that name the video."""
    keys = {video_key(*video) for video in subject.videos}
    reused = {video_key(*video) for video in subject.former_holders}
    past = lives(log) if reused else {}
    superseded = {path for path, life in past.items() if life.removed and path.split("/")[0] in reused}

    def is_doomed(path: str) -> bool:
        return path.split("/")[0] in keys or path in superseded

    doomed = [file.location for path, file in data_files(log).items() if is_doomed(path)]
    in_parallel(lambda location: location.delete(), doomed)
    rewrite_log(log, lambda add: None if is_doomed(add["path"]) else add)
    for folder in (log.location / key for key in keys):
        folder.delete_folder()
        if not folder.is_local:
            folder.bucket.abort_uploads(folder.prefix)
    return len(doomed)


def _rewrite_past(log: Log, videos: Collection[VideoName]) -> int:
    """These files hold other videos too, and models pin them. Each keeps its name and size."""

    def cleaned(file: File) -> tuple[bytes, int] | None:
        if file.location.suffix != ".parquet":
            file.location.delete()  # Half written.
            return None
        rows: pa.Table = read_parquet(file.location)
        rest = without(rows, VIDEO_COLUMNS, videos)
        return (same_size(rest, file.size), len(rest)) if len(rest) < len(rows) else None

    def recounted(add: Add) -> Add:
        if add["path"] not in changed:
            return add
        content, rows = changed[add["path"]]
        return {**add, "size": len(content), "stats": json.dumps({"numRecords": rows})}

    files = data_files(log)
    changed = {
        path: new for path, new in zip(files, in_parallel(cleaned, files.values()), strict=True) if new
    }
    if changed:
        # The log comes first: once a file is clean, nothing shows that its count was ever wrong.
        rewrite_log(log, recounted)
        in_parallel(lambda path: files[path].location.write_bytes(changed[path][0]), changed)
    return len(changed)


def _delete_uploads(lake: Lake, hashes: Collection[str]) -> int:
    deleted = 0
    for file in (lake.root / ANALYSES).walk():
        with suppress(FileNotFoundError):  # A server expires them too.
            is_note = file.location.name == "analysis.json"
            if is_note and json.loads(file.location.read_bytes()).get("content_hash") in hashes:
                file.location.parent.delete_folder()
                deleted += 1
    return deleted

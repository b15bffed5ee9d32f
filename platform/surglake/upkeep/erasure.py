"""Erasing a video: ban it, delete its rows, then purge the old versions that held it.

No file is ever changed, so other readers of the tables see only what Delta allows. A rerun finishes an
erasure that broke off.
"""

import re
import uuid
from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from surglake.lake import Lake, served
from surglake.lake.access_log import log_access, system_user
from surglake.lake.layout import PATCHES, REPORTS, RUNS
from surglake.lake.mentions import MESSAGE_COLUMNS
from surglake.lake.patches import drop_stale_patches
from surglake.lake.reports import delete_reports
from surglake.lake.unfinished_runs import unfinished_runs
from surglake.storage import Location
from surglake.upkeep.pins import traceable_models
from surglake.upkeep.purge import Purge
from surglake.upkeep.receipts import Receipt, patient_mark, recording_mark
from surglake.upkeep.spellings import pattern_of
from surglake.upkeep.subject import Subject
from surglake.upkeep.traces import search
from surglake_schemas.http import LIVE_DATASET
from surglake_schemas.records import video_key
from surglake_schemas.tables import ERASURES, TABLES, VIDEOS, SampleTable, Table


@dataclass(frozen=True)
class Erasure:
    files_deleted: int
    reports_deleted: int
    uploads_deleted: int
    runs_deleted: int
    tables_with_lost_versions: list[str]
    models_with_lost_pins: list[str]
    """`sql --as-of` could show the data that these learnt from, and now cannot."""
    receipt: Receipt
    traces: list[str]
    """The files in which the final search still found something of the subject."""


def erase(lake: Lake, subject: Subject, *, operator: str | None = None, reason: str | None = None) -> Erasure:
    """`operator` is by default the user of the operating system. No identifier in `reason` is kept."""
    traceable = traceable_models(lake)
    recordings = sum(dataset == LIVE_DATASET for dataset, _ in subject.videos)
    receipt = Receipt(
        uuid.uuid4().hex[:12],
        datetime.now(UTC),
        operator or system_user(),
        reason and _without_identifiers(reason, subject),
        len(subject.videos) - recordings,
        recordings,
        subject.models(lake),
    )
    receipt.save(lake)
    _ban(lake, subject, receipt)
    log_access(lake, "erased", videos=subject.videos, item=receipt.receipt, who=receipt.operator)
    purge = Purge(lake, subject)
    # `videos` goes last, since a rerun finds the video through that table's past.
    tables = sorted(TABLES.values(), key=lambda table: table is VIDEOS)
    tables = [t for t in tables if _may_hold_videos(t) and lake.log(t).version() is not None]
    for table in reversed(tables):
        purge.delete_rows(table)

    datasets = {dataset for dataset, _ in (*subject.videos, *subject.former_holders)}
    reports = sum(delete_reports(lake.root, dataset) for dataset in datasets)
    uploads = _delete_uploads(lake.root, subject.hashes)
    runs = [folder for folder, manifest in unfinished_runs(lake.root).items() if subject.is_in(manifest)]
    for folder in runs:
        folder.delete_folder()
    for table in TABLES.values():
        if isinstance(table, SampleTable):
            purge.delete_samples(table)
    for video in subject.videos:
        (lake.root / PATCHES / video_key(*video)).delete_folder()
    drop_stale_patches(lake)
    lost = [table.name for table in tables if purge.delete_past(table)]

    if not lake.root.is_local:
        for name in (*TABLES, PATCHES, REPORTS, RUNS, served.ANALYSES, served.RECORDINGS):
            lake.root.bucket.delete_old_versions((lake.root / name).prefix)
    still_traceable = set(traceable_models(lake))
    lost_pins = [model for model in traceable if model not in still_traceable]
    found = search(lake, subject)
    receipt = replace(
        receipt,
        uploads=uploads,
        files_deleted=purge.files_deleted,
        files_searched=found.files,
        traces=len(found.traces),
    )
    receipt.save(lake)
    return Erasure(
        purge.files_deleted, reports, uploads, len(runs), sorted(lost), lost_pins, receipt, found.traces
    )


def _without_identifiers(text: str, subject: Subject) -> str:
    names = [
        *subject.identifiers,
        *subject.patients,
        *subject.file_names,
        *(name for _, name in subject.videos),
    ]
    names += [Location(source).stem for source in subject.sources]
    words = [
        word for name in names for word in re.findall(r"[^\W\d_]{3,}|\d{5,}", name) if not word.islower()
    ]
    return pattern_of([*names, *words, *subject.birth_dates]).sub("[erased]", text)


def _ban(lake: Lake, subject: Subject, receipt: Receipt) -> None:
    """From here on, no commit takes the video. A room's name is not banned: its next case is another."""
    keys = {video_key(dataset, video_id) for dataset, video_id in subject.videos if dataset != LIVE_DATASET}
    marks = [recording_mark(video_id) for dataset, video_id in subject.videos if dataset == LIVE_DATASET]
    bans = [
        {"content_hash": d, "erased_at": receipt.erased_at, "bans_id": d in keys, "receipt": receipt.receipt}
        for d in {*keys, *subject.hashes, *marks, *map(patient_mark, subject.patients)}
    ]
    lake.rows.replace(ERASURES, bans)
    for dataset, video_id in subject.videos:
        if dataset == LIVE_DATASET:
            served.delete_recording(served.recording_folder(lake.root, video_id))


def _may_hold_videos(table: Table) -> bool:
    return table.is_about_videos or any(name in MESSAGE_COLUMNS for name in table.schema.names)


def _delete_uploads(root: Location, hashes: Collection[str]) -> int:
    served.delete_broken_uploads(root)
    theirs = [key for key, note in served.upload_notes(root).items() if note.get("content_hash") in hashes]
    for upload_id in theirs:
        (root / served.ANALYSES / upload_id).delete_folder()
    return len(theirs)

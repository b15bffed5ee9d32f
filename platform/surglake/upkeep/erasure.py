"""Erasing a video: ban it, delete its rows, then purge the old versions that held it.

No file is ever changed, so other readers of the tables see only what Delta allows. A rerun finishes an
erasure that broke off.
"""

import json
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

from surglake.lake import Lake, served
from surglake.lake.layout import PATCHES, REPORTS, RUNS
from surglake.lake.mentions import MESSAGE_COLUMNS
from surglake.lake.patches import drop_stale_patches
from surglake.lake.reports import delete_reports
from surglake.lake.unfinished_runs import unfinished_runs
from surglake.storage import Location
from surglake.upkeep.pins import traceable_models
from surglake.upkeep.purge import Purge
from surglake.upkeep.subject import Subject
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


def erase(lake: Lake, subject: Subject) -> Erasure:
    traceable = traceable_models(lake)
    _ban(lake, subject)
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
    return Erasure(purge.files_deleted, reports, uploads, len(runs), sorted(lost), lost_pins)


def _ban(lake: Lake, subject: Subject) -> None:
    """From here on, no commit takes the video. A room's name is not banned: its next case is another."""
    now = datetime.now(UTC)
    keys = {video_key(dataset, video_id) for dataset, video_id in subject.videos if dataset != LIVE_DATASET}
    bans = [{"content_hash": d, "erased_at": now, "bans_id": d in keys} for d in {*keys, *subject.hashes}]
    lake.rows.replace(ERASURES, bans)
    for dataset, video_id in subject.videos:
        if dataset == LIVE_DATASET:
            served.delete_recording(served.recording_folder(lake.root, video_id))


def _may_hold_videos(table: Table) -> bool:
    return table.is_about_videos or any(name in MESSAGE_COLUMNS for name in table.schema.names)


def _delete_uploads(root: Location, hashes: Collection[str]) -> int:
    served.delete_broken_uploads(root)
    deleted = 0
    for files in served.uploads(root).values():
        with suppress(FileNotFoundError):  # A server expires them too.
            note = files.get(served.UPLOAD_NOTE)
            if note and json.loads(note.location.read_bytes()).get("content_hash") in hashes:
                note.location.parent.delete_folder()
                deleted += 1
    return deleted

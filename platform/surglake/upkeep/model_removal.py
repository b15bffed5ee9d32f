"""Removing a model version, with all that it made. A rerun finishes a broken removal."""

import json
from collections import defaultdict

from surglake.bundle import Bundle
from surglake.lake import Lake
from surglake.lake.access_log import log_access
from surglake.lake.layout import CURVES, REPORTS
from surglake.lake.served import recording_note, running_recordings
from surglake_schemas.errors import UsageError
from surglake_schemas.http import LIVE_DATASET
from surglake_schemas.tables import FAILURES, METRICS, PREDICTIONS, TABLES, SampleTable


def remove_model(lake: Lake, model: str, force: bool = False) -> Bundle:
    """`model` is `name@version`. `force` is needed for a name's last version, or one with recordings."""
    bundle = lake.models.version(model)
    if bundle.id != model:
        raise UsageError(f"Name the version to remove by its number: {model} is now {bundle.id}")
    if not force and any(recording_note(f).get("model") == model for f in running_recordings(lake.root)):
        raise UsageError(
            f"{model} is recording a stream, which could not outlast a restart without it: wait for the "
            "stream to end, or pass the option `force`"
        )
    if (recordings := lake.samples.index(PREDICTIONS, LIVE_DATASET, model)) and not force:
        raise UsageError(
            f"{model} recorded streams ({len(recordings)}), whose phases cannot be computed again, as no "
            "frames were kept: pass the option `force` to lose them"
        )
    lake.models.retire(bundle, force)
    log_access(lake, "deleted", item=model)
    for table in (table for table in TABLES.values() if isinstance(table, SampleTable)):
        made = defaultdict(list)
        for stored in lake.samples.all(table):
            if stored.slot.maker == model:
                made[stored.slot.dataset].append(stored.slot.video_id)
        for dataset, video_ids in made.items():
            lake.samples.remove(table, dataset, video_ids, model)
    lake.rows.delete(METRICS, ["model"], [(model,)])
    lake.rows.delete(FAILURES, ["source"], [(model,)])
    for report in (lake.root / REPORTS).walk():
        if json.dumps(model).encode() in report.location.read_bytes():
            report.location.delete()
    manifest = bundle.manifest
    others = (other.manifest for other in lake.models.all() if other.id != model)
    if manifest.fingerprint.isalnum() and all(other.fingerprint != manifest.fingerprint for other in others):
        (lake.root / CURVES / manifest.name / manifest.fingerprint).delete_folder()
    lake.models.delete(bundle)
    bundle.folder.try_deleting_old_versions()
    return bundle

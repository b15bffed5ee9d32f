"""Removing a model version, with all that it made. A rerun finishes a broken removal."""

import json
from collections import defaultdict

from surglake.bundle import Bundle
from surglake.lake import Lake
from surglake.lake.reports import REPORTS
from surglake.training.runs import CURVES
from surglake_schemas.errors import UsageError
from surglake_schemas.tables import FAILURES, METRICS, TABLES, SampleTable


def remove_model(lake: Lake, model: str, force: bool = False) -> Bundle:
    """`model` is `name@version`. With `force`, the last version of a name goes even though it is live."""
    bundle = lake.models.version(model)
    if bundle.id != model:
        raise UsageError(f"Name the version to remove by its number: {model} is now {bundle.id}")
    lake.models.retire(bundle, force)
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
    return bundle

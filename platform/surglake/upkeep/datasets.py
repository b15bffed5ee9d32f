"""Listing and removing datasets. Unlike an erasure, a removal bans nothing and leaves old versions."""

from collections import Counter
from dataclasses import dataclass

import pyarrow.compute as pc

from surglake.lake import Lake
from surglake.lake.access_log import log_access
from surglake.lake.datasets import phase_aliases, with_current_names
from surglake.lake.patches import drop_stale_patches
from surglake.lake.reports import delete_reports
from surglake.upkeep.phase_names import rename_predictions
from surglake_schemas.errors import UsageError
from surglake_schemas.manifest import TRAINING, Manifest
from surglake_schemas.records import Dataset
from surglake_schemas.tables import DATASETS, METRICS, MODELS, TABLES, VIDEOS, SampleTable


@dataclass(frozen=True)
class Overview:
    dataset: str
    layout: str
    videos: int
    failed: int
    corrected: int
    """Videos whose labels were changed on the review page."""
    phases: list[str]
    phase_aliases: dict[str, str]
    tools: list[str]
    classes: list[str]
    models: list[str]
    """Those that were trained on it."""


def overviews(lake: Lake) -> dict[str, Overview]:
    """By name. The recordings of streams count as a dataset too."""
    counts = Counter((video.dataset, video.status) for video in lake.videos(status=None))
    records = {name: Dataset(name, "") for name, _ in counts} | {d.dataset: d for d in lake.datasets()}
    manifests = [bundle.manifest for bundle in lake.models.all()]
    return {
        name: Overview(
            name,
            record.layout,
            counts[name, "ready"],
            counts[name, "failed"],
            len(lake.labels.corrected(name)),
            *(record.phases, record.phase_aliases, record.tools, record.classes),
            [manifest.id for manifest in manifests if name in manifest.datasets],
        )
        for name, record in sorted(records.items())
    }


def find_dataset(lake: Lake, name: str) -> Overview:
    known = overviews(lake)
    if name not in known:
        raise UsageError(f"There is no dataset {name!r} (datasets: {', '.join(known) or 'none'})")
    return known[name]


def remove_dataset(lake: Lake, name: str) -> None:
    """Its models stay, with their training curves and sweeps. A rerun finishes a broken removal."""
    find_dataset(lake, name)
    log_access(lake, "deleted", videos=[(name, video.video_id) for video in lake.videos(name, status=None)])
    # Other jobs stop at a video that is not in `videos`, so those rows go early. The dataset's own goes last.
    tables = [table for table in TABLES.values() if {"dataset", "video_id"} <= set(table.schema.names)]
    for table in sorted(tables, key=lambda table: table is not VIDEOS):
        if isinstance(table, SampleTable):
            lake.samples.remove(table, name, {stored.slot.video_id for stored in lake.samples.all(table)})
        elif table is METRICS:
            scores = lake.rows.read(METRICS, dataset=name).filter(pc.field("protocol") != TRAINING)
            protocols = scores["protocol"].unique().to_pylist()
            lake.rows.delete(METRICS, ("dataset", "protocol"), [(name, protocol) for protocol in protocols])
        else:
            lake.rows.delete(table, ("dataset",), [(name,)])
    delete_reports(lake.root, name)
    drop_stale_patches(lake)
    rename_predictions(lake, _names_as_trained(lake, name))
    lake.rows.delete(DATASETS, ("dataset",), [(name,)])


def _names_as_trained(lake: Lake, dataset: str) -> dict[str, dict[str, str]]:
    """By model. Its new names go with the dataset, and its predictions for other videos must follow."""
    records, names = {record.dataset: record for record in lake.datasets()}, {}
    remaining = {name: record for name, record in records.items() if name != dataset}
    for stored in lake.rows.read(MODELS)["manifest"].to_pylist():
        manifest = Manifest.model_validate_json(stored)
        if dataset not in manifest.datasets:
            continue
        aliases, phases = phase_aliases(manifest, records), with_current_names(manifest, remaining).phases
        every_name = aliases | {phase: phase for phase in aliases.values()}
        as_trained = {aliases.get(old, old): new for old, new in zip(manifest.phases, phases, strict=True)}
        names[manifest.id] = {
            name: as_trained[phase]
            for name, phase in every_name.items()
            if phase in as_trained and name not in phases
        }
    return names

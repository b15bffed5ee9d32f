"""What a lake holds, and what is stale or has failed."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from surglake.bundle import Bundle
from surglake.kinds.registry import missing_kinds
from surglake.lake import Lake
from surglake.lake.freshness import changes_since_training, expected_fingerprints, fresh
from surglake.lake.registry import Registry
from surglake.lake.samples import Stored
from surglake.scoring.stored import stale_scores
from surglake.upkeep.check import JOBS, Damage, listed_damage
from surglake_schemas.manifest import PHASE_MODEL
from surglake_schemas.tables import FAILURES, FEATURES, PREDICTIONS, SampleTable


@dataclass(frozen=True)
class DatasetStatus:
    dataset: str
    videos: int
    failed: int
    train: int
    val: int
    test: int
    hours: float
    frames: int


@dataclass(frozen=True)
class TableStatus:
    dataset: str
    table: str
    source: str
    current: int
    stale: list[str]
    """Videos whose rows were made from inputs that have since changed."""
    missing: list[str]


@dataclass(frozen=True)
class ModelStatus:
    model: str
    """The newest version."""
    live: str
    kind: str
    dataset: str
    val_score: float | None
    stale: str | None
    """Why training again would give another model."""
    pooled: list[str] = field(default_factory=list)
    """The other datasets that it learnt from."""


@dataclass
class Status:
    datasets: list[DatasetStatus] = field(default_factory=list)
    tables: list[TableStatus] = field(default_factory=list)
    """Only what the newest and the live version of each model read or write."""
    models: list[ModelStatus] = field(default_factory=list)
    awaiting_promotion: list[str] = field(default_factory=list)
    missing_kinds: dict[str, list[str]] = field(default_factory=dict)
    """By model: the plug-ins that it needs in order to run, and that are not installed."""
    failures: list[dict[str, str]] = field(default_factory=list)
    damage: list[Damage] = field(default_factory=list)
    """What a listing of the files shows. `check` reads them too."""
    stale_scores: list[dict[str, str]] = field(default_factory=list)
    """Evaluations whose videos or labels have changed since."""


def lake_status(lake: Lake) -> Status:
    status, newest, live = Status(), lake.models.newest(), lake.models.live()
    residents = list(lake.models.residents().values())
    in_use = {bundle.id: bundle for bundle in (*residents, *live.values())}
    for dataset in lake.datasets():
        videos = lake.videos(dataset.dataset, status=None)
        ready = [video for video in videos if video.status == "ready"]
        splits = Counter(video.split for video in ready)
        status.datasets.append(
            DatasetStatus(
                dataset.dataset,
                len(ready),
                len(videos) - len(ready),
                *(splits["train"], splits["val"], splits["test"]),
                sum(video.duration_s or 0 for video in ready) / 3600,
                sum(map(len, lake.frames(dataset.dataset).values())),
            )
        )
        status.failures += [
            {
                "dataset": v.dataset,
                "video_id": v.video_id,
                "step": "ingest",
                "source": v.source or "",
                "error": v.error or "",
            }
            for v in videos
            if v.status == "failed"
        ]
        status.stale_scores += [
            {"model": model, "dataset": dataset.dataset, "split": split, "protocol": protocol}
            for model, split, protocol in stale_scores(lake, dataset.dataset)
            if model in in_use
        ]
    status.failures += lake.rows.read(FAILURES).to_pylist()
    status.damage = listed_damage(lake)
    imported = lake.models.imported()
    for bundle in sorted(residents, key=lambda bundle: bundle.manifest.created_at):
        about, stale = bundle.manifest, _why_stale(lake, bundle, newest, imported)
        facts = about.kind, about.dataset, about.val_score, stale, about.pooled
        status.models.append(ModelStatus(bundle.id, live[about.name].id, *facts))
    status.awaiting_promotion = [bundle.id for bundle in awaiting_promotion(lake.models)]
    status.missing_kinds = {model: kinds for model in in_use if (kinds := missing_kinds(in_use[model]))}
    status.tables = [found for table in JOBS for found in _table_status(lake, table, [*in_use.values()])]
    return status


def awaiting_promotion(registry: Registry) -> list[Bundle]:
    """The newest version of each phase model, if it has never been live. One that was rolled back has."""
    history = registry.history()
    return [
        bundle
        for bundle in registry.residents().values()
        if bundle.manifest.is_phase_model and not history.was_live(bundle)
    ]


def name_of(model: str) -> str:
    return model.partition("@")[0]


def _why_stale(lake: Lake, bundle: Bundle, newest: dict[str, Bundle], imported: set[str]) -> str | None:
    manifest = bundle.manifest
    if bundle.id in imported:
        here = {video.content_hash for dataset in manifest.datasets for video in lake.videos(dataset)}
        if manifest.quantized or here.isdisjoint(manifest.content_hashes):
            return None  # Its original, or its data, is in another lake, whatever has the same name here.
    if manifest.quantized:
        source = newest.get(name_of(manifest.quantized.source))
        if source is None or source.manifest.quantized:
            return None  # Its original has been removed.
        if source.manifest.version > int(manifest.quantized.source.partition("@")[2]):
            return f"it is a copy of {manifest.quantized.source}, and there is now {source.id}"
        return _why_stale(lake, source, newest, imported) and f"{source.id} is stale"
    for parent in bundle.parents.values():
        if (latest := newest[parent.manifest.name]).id != parent.id:
            return f"it reads {parent.id}, and there is now {latest.id}"
        if _why_stale(lake, parent, newest, imported):
            return f"{parent.id} is stale"
    if (start := manifest.started_from) and not lake.erased().ids.isdisjoint(start.video_keys):
        return f"it started from {start.model}, which learnt from a video that has been erased"
    if not manifest.trained_on or not any(lake.videos(name, status=None) for name in manifest.datasets):
        return None  # Pretrained, or its datasets have been removed.
    changed, gone = changes_since_training(lake, manifest)
    if changed:
        return f"new or changed: {', '.join(changed[:3])}{', ...' * (len(changed) > 3)}"
    return f"it learnt from videos that are gone: {gone}" if gone else None


def _table_status(lake: Lake, table: SampleTable, models: list[Bundle]) -> list[TableStatus]:
    in_use = {bundle.id for model in models for bundle in (model, *model.parents.values())}
    role = {FEATURES: "backbone", PREDICTIONS: PHASE_MODEL}.get(table)
    datasets = {dataset.dataset for dataset in lake.datasets()}
    groups: dict[tuple[str, str], dict[str, Stored]] = defaultdict(dict)
    for manifest in (model.manifest for model in models):
        if manifest.role == role and not manifest.quantized:
            groups |= {(name, manifest.id): {} for name in manifest.datasets if name in datasets}
    for stored in lake.samples.all(table):
        if (maker := stored.slot.maker or "") in in_use or "@" not in maker:
            groups[stored.slot.dataset, maker][stored.slot.video_id] = stored
    found = []
    for (dataset, maker), rows in sorted(groups.items()):
        expected = expected_fingerprints(lake, table, dataset, maker)
        current = fresh(rows, expected)
        stale = [video_id for video_id in expected if video_id in rows and video_id not in current]
        missing = [video_id for video_id in expected if video_id not in rows]
        found.append(TableStatus(dataset, table.name, maker, len(current), stale, missing))
    return found

"""From a user's request to a plan: everything about a model that is known before it is trained."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from surglake.bundle import Bundle, digest_of
from surglake.kinds.record import Situation, TaskName
from surglake.kinds.registry import BUILT_IN, find_kind, warn_of_namesakes
from surglake.lake import Lake
from surglake.lake.freshness import pooled_fingerprints
from surglake.lake.pools import Pool
from surglake.lake.subjects import with_common_splits
from surglake_schemas import tables
from surglake_schemas.errors import SurglakeError, UsageError
from surglake_schemas.manifest import INT8, Manifest, Role, StartingPoint
from surglake_schemas.records import Video, fingerprint
from surglake_schemas.settings.base import Sampling, TrainingSettings, merge

if TYPE_CHECKING:
    from surglake.training.loop import Task


_PLANNERS: dict[TaskName, str] = {
    "temporal": "temporal_plan",
    "encoder": "backbone",
    "segmenter": "segmenter_plan",
    "graph": "gcn",
}
"""The module with each task's `plan`. Each has slow imports of its own."""
_MADE_BY: dict[Role, tables.SampleTable] = {"backbone": tables.FEATURES, "segmenter": tables.SCENE_GRAPHS}
_log = logging.getLogger("surglake")


@dataclass(frozen=True)
class Request:
    kind: str
    dataset: str
    name: str
    preset: str = "default"
    overrides: Mapping[str, Any] = field(default_factory=dict)
    parents: Mapping[Role, str] = field(default_factory=dict)
    """Those that the user named. The others are chosen with `lake.models.choose`."""
    has_gpu: bool = False
    """Whether the workers will have one, which changes the default preset."""
    pooled: tuple[str, ...] = ()
    """Other datasets to learn from as well."""
    start_from: str | None = None
    """A model of the same kind, whose weights the training begins with."""

    @property
    def datasets(self) -> list[str]:
        return list(dict.fromkeys([self.dataset, *self.pooled]))


@dataclass(frozen=True)
class Plan:
    """Picklable, and holds no data: each worker calls `make_task`, which reads the lake."""

    manifest: Manifest
    settings: TrainingSettings
    make_task: Callable[..., "Task"]
    """Of a `WorkerGroup`, and of the bundle `start` if training begins with another model's weights."""


def make_plan(lake: Lake, request: Request) -> Plan:
    """Check the request against the lake, quickly, and raise whatever would make the training fail."""
    task = find_kind(request.kind).task
    warn_of_namesakes(request.kind)
    lake.models.check_name(request.name, request.kind)
    request, start = with_start(lake, request)
    plan: Plan = import_module(f"surglake.training.tasks.{_PLANNERS[task]}").plan(lake, request)
    check_plug_in(request.kind, plan.settings)
    if start is None:
        return plan
    from surglake.training.starting import check_start

    check_start(lake, plan.manifest, start)
    return replace(plan, make_task=partial(plan.make_task, start=start))


def with_start(lake: Lake, request: Request) -> tuple[Request, Bundle | None]:
    """The model that `request` starts from gives it its parents and, under no preset, its settings."""
    if request.start_from is None:
        return request, None
    start = lake.models.registered(request.start_from, [request.kind])
    if request.start_from == request.name:
        raise UsageError(
            f"Name the version to start from, such as {start.id}: {request.name!r} means the newest one, so "
            "every rerun would add another"
        )
    if start.manifest.precision == INT8:
        raise UsageError(
            f"{start.id} is int8, which cannot be trained: start from the model it was made from"
        )
    erased, learnt = lake.erased(), _starting_point(start)
    if erased.ids.intersection(learnt.video_keys) or erased.digests & _hashes_of(start):
        raise UsageError(
            f"{start.id} learnt from a video that has been erased, and its weights would pass that on: "
            "train afresh, or start from another model"
        )
    settings = find_kind(request.kind).values_in(start.manifest) if request.preset == "default" else {}
    read = {role: start.manifest.inputs.get(table.name) for role, table in _MADE_BY.items()}
    parents = {role: source for role, source in read.items() if source} | dict(request.parents)
    overrides = merge(settings, request.overrides)
    return replace(request, overrides=overrides, parents=parents, start_from=start.id), start


def _starting_point(start: Bundle) -> StartingPoint:
    seen = {key for part in start.lineage() for key in part.manifest.seen}
    return StartingPoint(model=start.id, weights_sha256=start.digest(), video_keys=sorted(seen))


def _hashes_of(start: Bundle) -> set[str]:
    return {digest for part in start.lineage() for digest in part.manifest.content_hashes}


def check_plug_in(kind: str, settings: TrainingSettings) -> None:
    """One that looks ahead would train, score too well, and then answer otherwise when it is served."""
    if kind not in BUILT_IN:
        from surglake.kinds.conformance import check_network

        check_network(find_kind(kind), settings, f"The kind {kind!r}")


def settings_for(request: Request, videos_with_tools: int = 0, only_tags: bool = False) -> Any:
    """An instance of the kind's own class of settings."""
    situation = Situation(request.overrides, request.has_gpu, videos_with_tools, only_tags)
    return find_kind(request.kind).choose_settings(request.preset, situation)


def draft_manifest(
    lake: Lake,
    request: Request,
    settings: TrainingSettings,
    network: Mapping[str, Any],
    parents: Mapping[Role, Bundle] | None = None,
    inputs: Mapping[str, str] | None = None,
) -> tuple[Manifest, list[Video]]:
    """The manifest, and the training and validation videos it covers. The test split is never among them.

    A model with `inputs` reads those tables; one without reads frames.
    """
    # A model that learns nothing is the same whatever is pooled.
    pool = Pool.of(lake, request.datasets)
    pool = pool if settings.epochs else Pool.of(lake, [request.dataset])
    dataset, inputs, kind = pool.whole, dict(inputs or {}), find_kind(request.kind)
    start = lake.models.get(request.start_from) if request.start_from else None
    read = [tables.TABLES[name] for name in inputs] or [tables.FRAMES]
    truth = [tables.MASKS] if kind.role == "segmenter" else [tables.PHASE_LABELS, tables.TOOL_LABELS]
    versions = lake.table_versions(tables.VIDEOS, *read, *truth)
    tools_only = getattr(settings, "spot_tools", False)
    examples = (
        pooled_fingerprints(
            lake, list(pool.records), kind.role, inputs, tools_only, settings.learn_unconfirmed
        )
        if settings.epochs
        else {}
    )
    ready = with_common_splits(lake, list(pool.records))
    videos = [video for video in ready if video.key in examples]
    needs = " and ".join(table.name for table in (*read, tables.TOOL_LABELS if tools_only else truth[0]))
    for doubt in pool.check(kind.role, inputs, tools_only):
        _log.warning("Warning: %s", doubt)
    if idle := [name for name in pool.records if all(video.dataset != name for video in videos)]:
        nothing = f"No training or validation video of {idle[0]!r} has both {needs}"
        if inputs and videos:
            raise SurglakeError(
                f"{nothing}, so there is nothing to pool. `surglake status` shows what there is"
            )
        if videos:
            _log.warning("Warning: %s, so %s learns nothing from it", nothing, request.name)
    if settings.epochs and not any(tools_only or video.split == "train" for video in videos):
        raise SurglakeError(
            f"No video in the train split of {dataset.dataset!r} has both {needs}, which a {request.kind} "
            "learns from. `surglake status` shows what there is"
        )
    classes = (parents or {}).get("segmenter")
    described: dict[str, Any] = {
        "kind": request.kind,
        "dataset": dataset.dataset,
        "settings": settings.model_dump(mode="json"),
        "sampling": _common_sampling(videos or ready, timed=bool(inputs)).model_dump(),
        "phases": dataset.phases if examples and not tools_only else [],
        "tools": dataset.tools if examples else [],
        **{
            name: getattr(classes.manifest if classes else dataset, name)
            for name in ("classes", "anatomy_class_ids", "instrument_class_ids")
        },
        "parents": {role: parent.id for role, parent in (parents or {}).items()},
        "inputs": inputs,
        "network": dict(network),
        "trained_on": examples,
    }
    if others := list(pool.records)[1:]:
        described["pooled"] = others
    if start:
        described["started_from"] = _starting_point(start).model_dump()
    if kind.revision != 1:
        described["kind_revision"] = kind.revision
    first_names = [dataset.first_phase_names.get(phase, phase) for phase in described["phases"]]
    file = None if start else _pretrained_file(request.kind, settings)
    digest = pretrained_digest(request.kind, settings) if file else ""
    hashes = {video.content_hash for video in videos if video.content_hash}
    validated = [video for video in videos if video.split == "val" and not tools_only]
    manifest = Manifest(
        **described,
        name=request.name,
        tone_maps=True,
        is_encoder_plug_in=kind.task == "encoder" and request.kind not in BUILT_IN,
        fingerprint=_fingerprint(lake, {**described, "phases": first_names}, file, digest),
        pretrained_sha256=digest,
        held_out={video.key: 0 for video in validated},
        content_hashes=sorted(hashes | _hashes_of(start) if start else hashes),
        table_versions=versions,
    )
    return manifest, videos


def pretrained_digest(kind: str, settings: TrainingSettings) -> str:
    """Of the file that `weights=FOLDER` stands for; empty for any other `weights`."""
    file = _pretrained_file(kind, settings)
    return digest_of(file.read_bytes()) if file else ""


def _pretrained_file(kind: str, settings: TrainingSettings) -> Path | None:
    repository = find_kind(kind).hub_repository
    if repository is None or (folder := getattr(settings, "weights", "hub")) in ("hub", "random"):
        return None
    from surglake.models.pretrained import pretrained_file

    return pretrained_file(repository(settings), folder)


def _fingerprint(lake: Lake, described: dict[str, Any], file: Path | None, digest: str) -> str:
    """A folder of weights counts by what it holds, not by where it is."""
    by_path = fingerprint(described)
    if file is None:
        return by_path
    # The first release counted the path. Its models stay up to date until the file is written again.
    for earlier in (bundle.manifest for bundle in lake.models.newest().values()):
        if earlier.fingerprint == by_path and file.stat().st_mtime < earlier.created_at.timestamp():
            return by_path
    return fingerprint({**described, "settings": {**described["settings"], "weights": digest}})


def _common_sampling(videos: list[Video], timed: bool) -> Sampling:
    rates = {video.fps for video in videos}
    if timed and (None in rates or len(rates) > 1):
        found = ", ".join(sorted("sparse stills" if rate is None else f"{rate:g} fps" for rate in rates))
        raise SurglakeError(f"A temporal model needs videos at one sampling rate, but these are at: {found}")
    return videos[0].sampling if videos else Sampling()

"""Planning a temporal model: what it reads, and how wide that is."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from surglake.bundle import Bundle
from surglake.graphs.descriptor import descriptor_width
from surglake.inference.inputs import VideoInputs
from surglake.inference.shared_trunk import share_trunk
from surglake.lake import Lake
from surglake.lake.operations import whole_operations
from surglake.lake.subjects import subjects
from surglake.training.data.sequences import training_sources
from surglake.training.footage import plan_judge
from surglake.training.plan import Plan, Request, draft_manifest, settings_for
from surglake.training.remaining import FEWEST_OPERATIONS
from surglake.training.tasks.temporal import TemporalTask
from surglake_schemas.errors import UsageError
from surglake_schemas.manifest import Manifest, Role
from surglake_schemas.records import Video
from surglake_schemas.tables import FEATURES, GROUND_TRUTH, IMPORTED, SCENE_GRAPHS, TOOL_LABELS


def plan(lake: Lake, request: Request) -> Plan:
    settings = settings_for(request)
    parents: dict[Role, Bundle] = {}
    inputs = {}
    if settings.input == "tools":
        inputs[TOOL_LABELS.name] = GROUND_TRUTH
    else:
        backbone = _backbone(lake, request)
        inputs[FEATURES.name] = backbone.id if backbone else IMPORTED
        parents |= {"backbone": backbone} if backbone else {}
    if settings.input == "fused":
        segmenter = lake.models.choose("segmenter", request.dataset, request.parents.get("segmenter"))
        if segmenter is None:
            raise UsageError("A fused model needs a segmenter: run `surglake train segmenter`")
        parents["segmenter"], inputs[SCENE_GRAPHS.name] = segmenter, segmenter.id

    manifest, videos = draft_manifest(lake, request, settings, {}, parents, inputs)
    sources = training_sources(lake, manifest, videos)
    held_out = plan_folds(lake, request, manifest, videos)
    members = max(held_out.values(), default=0) + 1
    spotter = parents["backbone"].manifest if "backbone" in parents else None
    operations = whole_operations((source.video, source.labels) for source in sources)
    has_remaining = settings.remaining_time and not settings.offline and len(operations) >= FEWEST_OPERATIONS
    spotted = len(spotter.tools) if spotter and spotter.spots_tools else 0
    # A filter is too sure of features that were learnt from these videos, and knows less than tools tell.
    is_frozen = settings.input == "features" and spotter and spotter.settings["frozen"] and not spotted
    has_filters = settings.order_prior and settings.context and not settings.offline and is_frozen
    found = {
        "network": {
            "width": _input_width(manifest, sources),
            "embedding_width": 0,
            "members": members,
            "spotted_tools": spotted,
            **({"order_filters": True} if has_filters else {}),
            **({"remaining": True} if has_remaining else {}),
            **({"shares_trunk": True} if share_trunk(parents) else {}),
        },
        "offline": settings.offline,
        "held_out": held_out,
        "feature_precisions": _feature_precisions(sources),
    }
    manifest = plan_judge(manifest.model_copy(update=found), parents)
    return Plan(manifest, settings, partial(TemporalTask, manifest, sources))


def plan_folds(lake: Lake, request: Request, manifest: Manifest, videos: Sequence[Video]) -> dict[str, int]:
    """`assign_folds`, by the manifest's settings."""
    folds, seed = manifest.settings["folds"], manifest.settings["seed"]
    start = lake.models.get(request.start_from).manifest if request.start_from else None
    earlier = start.held_out if start and 1 < start.network.get("members", 1) <= folds else {}
    return assign_folds(videos, folds, seed, subjects(lake, videos) if manifest.pooled else None, earlier)


def assign_folds(
    videos: Sequence[Video],
    folds: int,
    seed: int,
    patients: Mapping[str, str] | None = None,
    earlier: Mapping[str, int] | None = None,
) -> dict[str, int]:
    """By `video_key`: the member that is tested on a video instead of learning from it.

    A video keeps its `earlier` fold, since only that member's starting weights have not learnt from it.
    """
    patients = patients or {video.key: video.patient or video.video_id for video in videos}
    order = np.random.default_rng(seed).permutation(sorted(set(patients.values()))).tolist()
    if min(folds, len(order)) == 1:
        return {video.key: 0 for video in videos if video.split == "val"}
    members = {patients[key]: member for key, member in (earlier or {}).items() if key in patients}
    for patient in order:
        members.setdefault(patient, min(range(folds), key=[*members.values()].count))
    return {key: members[patient] for key, patient in patients.items()}


def _feature_precisions(sources: Sequence[VideoInputs]) -> list[str]:
    stored = (source.stored[FEATURES.name] for source in sources if FEATURES.name in source.stored)
    return sorted({next(rows.batches(["precision"], 1))["precision"][0].as_py() for rows in stored} - {None})


def _backbone(lake: Lake, request: Request) -> Bundle | None:
    """None stands for the features that the user imported."""
    named = request.parents.get("backbone")
    if named == IMPORTED or (named is None and lake.current(FEATURES, request.dataset, IMPORTED)):
        return None
    backbone = lake.models.choose("backbone", request.dataset, named)
    if backbone is None or not lake.frames(request.dataset):
        raise UsageError(
            f"{request.dataset!r} has no features: run `surglake train backbone` and "
            "`surglake extract features`, or learn from tool labels with the option `input=tools`"
        )
    return backbone


def _input_width(manifest: Manifest, sources: Sequence[VideoInputs]) -> int:
    if TOOL_LABELS.name in manifest.inputs:
        return len(manifest.tools)
    widths = {
        dataset: len(next(source.stored[FEATURES.name].batches(["vector"], 1))["vector"][0])
        for dataset, source in {source.video.dataset: source for source in sources}.items()
    }
    if len(set(widths.values())) > 1:
        found = ", ".join(f"{width} in {dataset!r}" for dataset, width in widths.items())
        raise UsageError(f"Features of different widths cannot be pooled: {found}")
    graphs = descriptor_width(len(manifest.classes)) if SCENE_GRAPHS.name in manifest.inputs else 0
    return widths[manifest.dataset] + graphs

"""The main job after ingest: train each part, extract, predict and score. Finished steps are skipped."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from surglake.bundle import Bundle
from surglake.inference.shared_trunk import share_trunk, trunk_settings
from surglake.kinds import find_kind
from surglake.kinds.backbone import DEFAULT_PATCH_PX, DEFAULT_TRUNK
from surglake.kinds.segmenter import leaves_network_open
from surglake.lake import Lake
from surglake.lake.repair import mending
from surglake.reporting.report import save_report
from surglake.scoring import Result, score_model
from surglake.scoring.coverage import NothingToScore
from surglake.storage import Location
from surglake.training.plan import Request, check_plug_in, settings_for, with_start
from surglake_jobs.extract import Product, extract, extract_in_one_pass, failures_of, require_extracted
from surglake_jobs.predict import predict_dataset
from surglake_jobs.train import train
from surglake_schemas.errors import UsageError
from surglake_schemas.manifest import Role
from surglake_schemas.settings.base import merge
from surglake_schemas.tables import FEATURES, GROUND_TRUTH, IMPORTED, MASKS, TOOL_LABELS

_KINDS = {"graph": "gcn", "fused": "tcn"}
_ROLES: dict[str, tuple[Role, ...]] = {"graph": ("segmenter",), "fused": ("backbone", "segmenter")}
_PRODUCTS: dict[Role, Product] = {"backbone": "features", "segmenter": "graphs"}


@dataclass(frozen=True)
class Recipe:
    name: str
    method: str = "tcn"
    """`graph`, `fused`, or a temporal kind on a backbone's features: `tcn`, `lstm` or a plug-in."""
    preset: str = "default"
    overrides: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """By kind of model."""
    borrowed: Mapping[Role, str] = field(default_factory=dict)
    """Parts to use as they are."""
    workers: int = 1
    pooled: tuple[str, ...] = ()
    """Other datasets of the lake that every part learns from as well."""
    start_from: str | None = None
    """The phase model whose weights to begin with. Its parts are borrowed, unless others are named."""

    def __post_init__(self) -> None:
        if self.method not in _KINDS and find_kind(self.method).task != "temporal":
            raise UsageError(
                f"The method is graph, fused or a temporal kind such as tcn, and {self.method!r} is none of "
                "them. To use another encoder, train it first and name it in the option `backbone`"
            )

    @property
    def kind(self) -> str:
        return _KINDS.get(self.method, self.method)

    @property
    def roles(self) -> tuple[Role, ...]:
        return _ROLES.get(self.method, ("backbone",))

    @property
    def kinds(self) -> tuple[str, ...]:
        return (*self.roles, self.kind)

    def request(self, kind: str, dataset: str, parents: Mapping[Role, str], **more: Any) -> Request:
        name, start = (self.name, self.start_from) if kind == self.kind else (f"{self.name}-{kind}", None)
        overrides = {**more, **self.overrides.get(kind, {})}
        return Request(
            kind, dataset, name, self.preset, overrides, parents, pooled=self.pooled, start_from=start
        )

    def on_trunk_of(self, backbone: Bundle | None) -> dict[str, Any]:
        """Settings for a default segmenter, so that one pass of the trunk serves it and `backbone`."""
        if backbone is None or self.preset != "default":
            return {}
        shared, weights = trunk_settings(backbone.manifest), backbone.manifest.settings.get("weights")
        if not shared or shared["encoder"] != DEFAULT_TRUNK or shared["size_px"] % DEFAULT_PATCH_PX:
            return {}
        return (
            shared if weights != "random" and leaves_network_open(self.overrides.get("segmenter", {})) else {}
        )

    def with_parts_of_start(self, lake: Lake) -> "Recipe":
        """Weights suit the features that they learnt from, and no others."""
        if self.start_from is None:
            return self
        start = lake.models.registered(self.start_from, [self.kind]).manifest
        if start.parents.keys() - set(self.roles):
            raise UsageError(f"{start.id} reads scene graphs too: give the option `method=fused`")
        reads = {self.kind: {"input": "tools"}} if TOOL_LABELS.name in start.inputs else {}
        return replace(
            self, borrowed={**start.parents, **self.borrowed}, overrides=merge(reads, self.overrides)
        )

    def check(self, lake: Lake) -> None:
        """A mistake in the last step's settings should not come to light after hours of training."""
        if unused := {*self.overrides, *self.borrowed} - set(self.kinds):
            raise UsageError(
                f"The method {self.method} has no {unused.pop()!r}. Start each setting with one of ingest, "
                f"{', '.join(self.kinds)}, as in the setting `{self.kind}.epochs=10`"
            )
        for role, model in self.borrowed.items():
            lake.models.get(model, [role])
        for dataset in self.pooled:
            lake.dataset(dataset)
        for kind in set(self.kinds) - set(self.with_parts_of_start(lake).borrowed):
            request, _ = with_start(lake, self.request(kind, "", {}))
            lake.models.check_name(request.name, kind)
            check_plug_in(kind, settings_for(request))


@dataclass(frozen=True)
class Fitted:
    model: Bundle
    """The phase model; or the spotter, while there are tool tags and no phases to learn from."""
    result: Result | None
    """On the test split, or else the validation split; None if neither has labels."""
    report: Location | None
    failed: dict[str, str]


@mending
def fit(lake: Lake, dataset: str, recipe: Recipe) -> Fitted:
    recipe, datasets = recipe.with_parts_of_start(lake), list(dict.fromkeys([dataset, *recipe.pooled]))
    inputs = {"input": "fused"} if recipe.method == "fused" else {}
    imported = bool(lake.current(FEATURES, dataset, IMPORTED)) and "backbone" not in recipe.borrowed
    has_frames = bool(lake.frames(dataset))
    if recipe.roles == ("backbone",) and not (imported or has_frames):
        inputs = {"input": "tools"}
    from_tools = {**inputs, **recipe.overrides.get(recipe.kind, {})}.get("input") == "tools"

    parents: dict[Role, str] = {}
    parts: dict[Role, Bundle] = {}
    for role in () if from_tools else recipe.roles:
        if role in recipe.borrowed:
            parts[role] = lake.models.registered(recipe.borrowed[role], [role])
        elif role == "backbone" and imported:
            parents[role] = IMPORTED
        elif role == "segmenter" and not lake.current(MASKS, dataset, GROUND_TRUTH):
            raise UsageError(
                f"{dataset!r} has no masks to train a segmenter on: borrow one with the option `segmenter`"
            )
        elif role == "segmenter" and not has_frames:
            parents[role] = GROUND_TRUTH
        else:
            request = recipe.request(role, dataset, {}, **recipe.on_trunk_of(parts.get("backbone")))
            parts[role] = train(lake, request, recipe.workers, part_of=recipe.name)
    parents |= {role: part.id for role, part in parts.items()}

    for each in datasets if share_trunk(parts) else ():
        extract_in_one_pass(lake, each, parts)
    for role in (role for role in recipe.roles if parents.get(role, IMPORTED) != IMPORTED):
        part = parts.get(role)
        steps = {each: extract(lake, _PRODUCTS[role], each, part) for each in datasets}
        for each in datasets:
            require_extracted(steps[each], _learnt_from(lake, each))
        if part and part.manifest.tag_count and not any(_has_phases(lake, each) for each in datasets):
            return Fitted(part, None, None, failures_of(steps[dataset]))

    model = train(lake, recipe.request(recipe.kind, dataset, parents, **inputs), recipe.workers)
    failed = predict_dataset(lake, model, dataset).failed
    for split in ("test", "val"):
        try:
            result = score_model(lake, model.id, dataset, split)
        except NothingToScore:
            continue
        return Fitted(model, result, save_report(lake, result), failed)
    return Fitted(model, None, None, failed)


def _has_phases(lake: Lake, dataset: str) -> bool:
    labelled = {
        video_id
        for video_id, labels in lake.labels.read(dataset).items()
        if labels.phases or labels.timestamps
    }
    return bool(labelled - {video.video_id for video in lake.videos(dataset, "test")})


def _learnt_from(lake: Lake, dataset: str) -> set[str]:
    labelled = {
        v for v, labels in lake.labels.read(dataset).items() if labels.confirmed.phases or labels.timestamps
    }
    return labelled & {v.video_id for v in lake.videos(dataset) if v.split in ("train", "val")}

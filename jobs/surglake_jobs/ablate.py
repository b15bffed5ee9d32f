"""One of the papers' ablation tables, on the user's data. Tables share models, and a rerun skips them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from surglake.bundle import Bundle
from surglake.lake import Lake
from surglake.scoring.models import true_phases
from surglake.training import runs
from surglake.training.plan import Request, make_plan, settings_for
from surglake.tuning.framewise import score_frames
from surglake.tuning.tables import PaperTable, Part, Row
from surglake_jobs.cluster import check_reachable, has_gpu
from surglake_jobs.evaluate import evaluate_models
from surglake_jobs.extract import extract
from surglake_jobs.mapping import ray_map
from surglake_jobs.train import train
from surglake_schemas.errors import SurglakeError, UsageError
from surglake_schemas.manifest import Kind
from surglake_schemas.settings.base import merge

_PAPER_PRESETS = {"backbone": "tecno", "tcn": "tecno", "lstm": "tecno", "segmenter": "dsg", "gcn": "dsg"}


@dataclass(frozen=True)
class Outcome:
    row: str
    published: dict[str, float]
    ours: dict[str, float | None] = field(default_factory=dict)
    """Fractions, on the test split under protocol `strict`: the mean over seeds."""
    models: list[str] = field(default_factory=list)
    note: str = ""


@dataclass(frozen=True)
class Ablation:
    table: PaperTable
    dataset: str
    name: str
    preset: str | None = None
    """None is the paper's recipe for each kind of model."""
    overrides: Mapping[str, Any] = field(default_factory=dict)
    """By kind of model, or by the name of a backbone or segmenter in the table."""
    segmenters: Sequence[str] = ()
    seeds: int = 1
    workers: int = 1

    def run(self, lake: Lake) -> list[Outcome]:
        check_reachable(lake)
        true_phases(lake, self.dataset, "test")
        has_tools = bool(lake.dataset(self.dataset).tools)
        rows = [r for r in self.table.rows if r.part or (r.kind and has_tools)]
        parts = {row.part.name: row.part for row in rows if row.part}
        borrowed = self._check(lake, rows, parts)

        made: dict[str, Bundle] = {}
        for name, part in parts.items():
            made[name] = borrowed.get(name) or train(lake, self._part_request(part), self.workers)
            for report in extract(
                lake, "features" if part.role == "backbone" else "graphs", self.dataset, made[name]
            ):
                for video_id, cause in report.failed.items():
                    raise SurglakeError(f"{made[name].id} failed on {video_id}: {cause}")
        requests = {row.name: self._requests(row, made) for row in rows if row.kind}
        self._train_all(lake, [request for seeds in requests.values() for request in seeds])

        outcomes = []
        for row in self.table.rows:
            published = {
                name: value / 100 for name, value in zip(self.table.metrics, row.published, strict=True)
            }
            if row not in rows:
                note = "this dataset has no tool labels" if row.kind else "quoted, not rebuilt"
                outcomes.append(Outcome(row.name, published, note=note))
                continue
            if row.kind:
                models = [lake.models.get(request.name).id for request in requests[row.name]]
                summary = evaluate_models(lake, [models], self.dataset).summary
            else:
                assert row.part is not None
                models = [made[row.part.name].id]
                summary = score_frames(lake, made[row.part.name], self.dataset).summary
            note = "" if row.part else "from labelled tools, not from video"
            outcomes.append(Outcome(row.name, published, {m: summary[m] for m in published}, models, note))
        return outcomes

    def _check(self, lake: Lake, rows: list[Row], parts: Mapping[str, Part]) -> dict[str, Bundle]:
        """Refuse bad settings before hours of training. Returns the borrowed segmenters, by part."""
        known = [
            *dict.fromkeys(k for r in self.table.rows for k in (r.kind, r.part and r.part.role) if k),
            *parts,
        ]
        for group, values in self.overrides.items():
            if group not in known or not isinstance(values, Mapping):
                example = f"--set {self.table.kind}.epochs=10"
                raise UsageError(f"Start each setting with one of {', '.join(known)}, as in {example}")
        requests = [request for row in rows if row.kind for request in self._requests(row, {})]
        for request in (*map(self._part_request, parts.values()), *requests):
            lake.models.check_name(request.name, request.kind)
            settings_for(request)
        bundles = [lake.models.registered(model, ["segmenter"]) for model in self.segmenters]
        borrowed = {bundle.manifest.settings["architecture"]: bundle for bundle in bundles}
        if unused := borrowed.keys() - parts.keys():
            raise UsageError(f"No row of this table reads a {unused.pop()} segmenter")
        return borrowed

    def _request(self, kind: Kind, name: str, *layers: Mapping[str, Any]) -> Request:
        preset = self.preset or _PAPER_PRESETS[kind]
        overrides = merge(self.overrides.get(kind, {}), *layers)
        return Request(kind, self.dataset, f"{self.name}-{name}", preset, overrides, has_gpu=has_gpu())

    def _part_request(self, part: Part) -> Request:
        return self._request(part.role, part.name, part.settings, self.overrides.get(part.name, {}))

    def _requests(self, row: Row, made: Mapping[str, Bundle]) -> list[Request]:
        assert row.kind is not None
        parents = {row.part.role: made[row.part.name].id} if row.part and made else {}
        seeded = (
            self._request(row.kind, f"{row.name}-seed{seed}", row.settings or {}, {"seed": seed})
            for seed in range(self.seeds)
        )
        return [replace(request, parents=parents) for request in seeded]

    def _train_all(self, lake: Lake, requests: list[Request]) -> None:
        """Small models train side by side, with no Ray Train start-up for each."""
        if self.workers > 1:
            for request in requests:
                train(lake, request, self.workers)
            return
        done = {(name, bundle.manifest.fingerprint) for name, bundle in lake.models.newest().items()}
        plans = [make_plan(lake, request) for request in requests]
        waiting = [plan for plan in plans if (plan.manifest.name, plan.manifest.fingerprint) not in done]
        list(ray_map(partial(runs.train, lake), waiting, "Training the rows", use_gpu=True))

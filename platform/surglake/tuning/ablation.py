"""One of the papers' ablation tables, on the user's data. Tables share models, and a rerun skips them."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from surglake.bundle import Bundle
from surglake.evaluation.uncertainty import Seeds, mean_row, seed_spread
from surglake.extraction.predictions import extract_predictions
from surglake.lake import Lake
from surglake.scheduling import Mapper
from surglake.scoring.models import score_models, true_phases
from surglake.scoring.stored import store_scores
from surglake.training import runs
from surglake.training.plan import Plan, Request, make_plan, settings_for
from surglake.tuning.framewise import score_frames
from surglake.tuning.tables import PAPER_TABLES, PaperTable, Part, Row
from surglake_schemas.errors import SurglakeError, UsageError
from surglake_schemas.settings.base import merge
from surglake_schemas.tables import GROUND_TRUTH, MASKS, PREDICTIONS

_PAPER_PRESETS = {"backbone": "tecno", "tcn": "tecno", "lstm": "tecno", "segmenter": "dsg", "gcn": "dsg"}
# Those of every table, so that one file of settings serves them all.
_GROUPS = dict.fromkeys(
    [*_PAPER_PRESETS, *(row.part.name for table in PAPER_TABLES.values() for row in table.rows if row.part)]
)


@dataclass(frozen=True)
class RowResult:
    row: str
    published: dict[str, float]
    ours: dict[str, float | None] = field(default_factory=dict)
    """Fractions, on the test split under protocol `strict`: the mean over seeds."""
    seed_sd: dict[str, float] = field(default_factory=dict)
    models: list[str] = field(default_factory=list)
    note: str = ""
    error: str | None = None


@dataclass(frozen=True)
class Ablation:
    table: PaperTable
    dataset: str
    name: str = "paper"
    preset: str | None = None
    """None is the paper's recipe for each kind of model."""
    overrides: Mapping[str, Any] = field(default_factory=dict)
    """By kind of model, or by the name of a backbone or segmenter in the table."""
    segmenters: Sequence[str] = ()
    seeds: int = 1

    def __post_init__(self) -> None:
        for group, values in self.overrides.items():
            if group not in _GROUPS or not isinstance(values, Mapping):
                example = f"the setting `{self.table.kind}.epochs=10`"
                raise UsageError(f"Start each setting with one of {', '.join(_GROUPS)}, as in {example}")

    def run(
        self, lake: Lake, prepare: Callable[[Request | Bundle], Bundle], mapper: Mapper = map
    ) -> list[RowResult]:
        """`prepare` trains a backbone or segmenter, unless it is given one, and extracts what rows read."""
        videos, lent = list(true_phases(lake, self.dataset, "test")), self._lent(lake)
        obstacles = {row.name: self._obstacle(lake, row, lent) for row in self.table.rows}
        rows = [row for row in self.table.rows if not obstacles[row.name]]
        if not rows:
            first = next(iter(obstacles.values()))
            raise UsageError(f"No row of this table can be built on {self.dataset!r}: the first {first}")
        parts = {row.part.name: self._part_request(row.part) for row in rows if row.part}
        # Refuse bad names and settings before hours of training.
        for request in (*parts.values(), *(seed for row in rows for seed in self._requests(row, {}))):
            lake.models.check_name(request.name, request.kind)
            settings_for(request)

        made = {name: prepare(lent.get(name, request)) for name, request in parts.items()}
        plans = [make_plan(lake, request) for row in rows for request in self._requests(row, made)]
        waiting = [plan for plan in plans if not _has_answered(lake, plan, videos)]
        errors = dict(mapper(partial(_train_and_predict, lake, videos), waiting))
        return [self._outcome(lake, row, made, obstacles[row.name], errors) for row in self.table.rows]

    def _lent(self, lake: Lake) -> dict[str, Bundle]:
        """The user's segmenters, by the part that each stands for."""
        lent: dict[str, Bundle] = {}
        for bundle in (lake.models.registered(model, ["segmenter"]) for model in self.segmenters):
            architecture = bundle.manifest.settings["architecture"]
            if not any(row.part and row.part.name == architecture for row in self.table.rows):
                raise UsageError(f"No row of this table reads a {architecture} segmenter, as {bundle.id} is")
            if lent.setdefault(architecture, bundle).id != bundle.id:
                raise UsageError(f"{lent[architecture].id} and {bundle.id} are both {architecture}: lend one")
        return lent

    def _obstacle(self, lake: Lake, row: Row, lent: Collection[str]) -> str:
        """Why the row cannot be built from this dataset, if it cannot."""
        if row.part is None:
            if row.kind is None:
                return "quoted, not rebuilt"
            return "" if lake.dataset(self.dataset).tools else "needs tool labels"
        if not lake.frames(self.dataset):
            return "needs frames"
        needs_masks = row.part.role == "segmenter" and row.part.name not in lent
        if needs_masks and not lake.current(MASKS, self.dataset, GROUND_TRUTH):
            return f"needs masks, or a trained {row.part.name} lent with the option `segmenter`"
        return ""

    def _request(self, kind: str, name: str, *layers: Mapping[str, Any]) -> Request:
        preset = self.preset or _PAPER_PRESETS[kind]
        overrides = merge(self.overrides.get(kind, {}), *layers)
        return Request(kind, self.dataset, f"{self.name}-{name}", preset, overrides)

    def _part_request(self, part: Part) -> Request:
        return self._request(part.role, part.name, part.settings, self.overrides.get(part.name, {}))

    def _requests(self, row: Row, made: Mapping[str, Bundle]) -> list[Request]:
        """One for each seed."""
        if row.kind is None:
            return []
        parents = {row.part.role: made[row.part.name].id} if row.part and made else {}
        seeded = (
            self._request(row.kind, f"{row.name}-seed{seed}", row.settings or {}, {"seed": seed})
            for seed in range(self.seeds)
        )
        return [replace(request, parents=parents) for request in seeded]

    def _outcome(
        self, lake: Lake, row: Row, made: Mapping[str, Bundle], obstacle: str, errors: Mapping[str, str]
    ) -> RowResult:
        metrics = self.table.metrics
        published = {name: round(value / 100, 4) for name, value in zip(metrics, row.published, strict=True)}
        if obstacle:
            return RowResult(row.name, published, note=obstacle)
        names = [request.name for request in self._requests(row, made)]
        if error := next(filter(None, map(errors.get, names)), None):
            return RowResult(row.name, published, note="failed", error=error)
        scores: Seeds
        if row.part and not names:
            models = [made[row.part.name]]
            scores = [score_frames(lake, models[0], self.dataset)]
        else:
            models = [lake.models.get(name) for name in names]
            result = score_models(lake, [models], self.dataset, "test", "strict")
            store_scores(lake, result)
            scores = [run.scores for run in result.runs]
        notes = {"from labelled tools, not from video": not row.part, "offline": models[0].manifest.offline}
        summary = mean_row(seed.summary for seed in scores)
        return RowResult(
            row.name,
            published,
            {name: summary[name] for name in metrics},
            {name: sd for name, sd in seed_spread(scores).items() if name in metrics},
            [model.id for model in models],
            "; ".join(note for note, applies in notes.items() if applies),
        )


def _has_answered(lake: Lake, plan: Plan, videos: list[str]) -> bool:
    if (model := lake.models.up_to_date(plan.manifest)) is None:
        return False
    return lake.current(PREDICTIONS, plan.manifest.dataset, model.id).keys() >= set(videos)


def _train_and_predict(lake: Lake, videos: list[str], plan: Plan) -> tuple[str, str]:
    """The model's name, and what went wrong, if anything. One row's failure does not stop the others."""
    try:
        failed = extract_predictions(lake, plan.manifest.dataset, runs.train(lake, plan), videos).failed
    except SurglakeError as error:
        return plan.manifest.name, str(error)
    return plan.manifest.name, "; ".join(f"{video_id}: {cause}" for video_id, cause in failed.items())

"""`surglake.fit`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from surglake.facade.calls import PlainPath, call, names_of, overrides_of
from surglake.facade.evaluate import EvaluationReport
from surglake.facade.failures import VideosFailed
from surglake.facade.ingest import ingest
from surglake.ingestion import IngestReport
from surglake.lake import Lake
from surglake_jobs.fit import Fitted, Recipe
from surglake_jobs.fit import fit as run
from surglake_schemas.errors import SurglakeError, UsageError
from surglake_schemas.settings.base import given, merge


@dataclass(frozen=True)
class FitReport:
    """A phase model, with what was loaded for it and how it scored.

    Attributes:
        model: `name@version`, as `load_model` and `evaluate` take it.
        ingested: What was loaded.
        evaluation: On the test split, or else on the validation split. None if neither has labels.
        failed: The loaded videos that the model could not answer, each with the cause.
        knows_phases: False while there are tool tags and no phase labels. `model` is then the spotter.
    """

    model: str
    ingested: IngestReport
    evaluation: EvaluationReport | None
    failed: dict[str, str]
    knows_phases: bool = True

    @property
    def failures(self) -> list[str]:
        """One line for each thing that failed, from ingest on."""
        return [*self.ingested.failures, *(f"{video_id}: {why}" for video_id, why in self.failed.items())]

    @property
    def outcome(self) -> str:
        """The main scores, or why there are none."""
        if not self.knows_phases:
            return f"{self.model} has learnt the tool tags. A phase model needs phase labels too"
        unscored = f"{self.model} is ready, but not scored: no test or validation video has labels"
        return str(self.evaluation or unscored)

    def __repr__(self) -> str:
        failed = [f"Failed: {video_id}: {why}" for video_id, why in self.failed.items()]
        return "\n".join([repr(self.ingested), self.outcome, *failed])


def report_of(fitted: Fitted, ingested: IngestReport) -> FitReport:
    evaluation = EvaluationReport(fitted.result, str(fitted.report)) if fitted.result else None
    return FitReport(
        fitted.model.id, ingested, evaluation, fitted.failed, fitted.model.manifest.is_phase_model
    )


def fit(
    path: PlainPath,
    *,
    name: str | None = None,
    lake: Lake | PlainPath | None = None,
    method: str = "tcn",
    dataset: str | None = None,
    pool: str | Sequence[str] = (),
    start_from: str | None = None,
    preset: str = "default",
    backbone: str | None = None,
    segmenter: str | None = None,
    fps: float | None = None,
    source_fps: float | None = None,
    neutral_ids: PlainPath | None = None,
    keep_column: str | Sequence[str] = (),
    offline: bool = False,
    seed: int | None = None,
    workers: int = 1,
    device: str | None = None,
    settings: Mapping[str, Any] | None = None,
    config: PlainPath | None = None,
    allow_failures: bool = False,
) -> FitReport:
    """Go from videos and labels to a trained, scored model. Call it again to continue or to catch up.

    Args:
        path: A folder of videos and labels, or `s3://bucket/prefix`.
        name: The model's name, by default the method's. Training again adds a version, which is not yet live.
        lake: A `Lake`, a folder or `s3://bucket/prefix`. By default `SURGLAKE_LAKE`, or else `./lake`.
        method: `tcn` reads image features, `graph` scene graphs, and `fused` both. The name of another
            temporal kind, such as `lstm`, trains that on image features.
        dataset: Its name in the lake. By default, the folder's name.
        pool: Other datasets of the lake to learn from as well. Phases and tools meet by name.
        start_from: A phase model whose weights to begin with. Its backbone and segmenter are kept.
        preset: `default`, `tiny`, or a paper's recipe: `tecno`, `dsg`.
        backbone: A trained backbone to use instead of training one.
        segmenter: A trained segmenter to use instead of training one.
        fps: Samples per second. By default 1, or the rate of the dataset's earlier videos.
        source_fps: The rate at which the label files' frame numbers count, if they come with none.
        neutral_ids: A CSV file outside the lake, which is made if need be. Random ids are stored in place of
            file names and patient ids, and this file is their key. The dataset remembers where it is.
        keep_column: Columns of `videos.csv` to store although they may identify a patient.
        offline: Let the model look at later frames. It then cannot stream.
        seed: Seeds the weights, the order of examples and the augmentation.
        workers: Data-parallel workers, with one GPU each if there are any.
        device: `cpu`, `cuda`, `cuda:N` or `auto`. By default `SURGLAKE_DEVICE`, or else `auto`.
        settings: Each starts with its step, as in `{"tcn.epochs": 10}` or `{"ingest": {"split": "40/40"}}`.
            They win over `config`.
        config: A TOML file of settings, with a table for each step.
        allow_failures: Return the report even if some videos failed.

    Returns:
        The model's id, what was loaded, and the scores.

    Raises:
        VideosFailed: Some videos could not be loaded or answered. The model is trained on the others.
    """
    name = method if name is None else name
    steps, values = Recipe(name, method), overrides_of(config, settings)
    if loose := [key for key, value in values.items() if not isinstance(value, Mapping)]:
        raise UsageError(
            f"Start {loose[0]!r} with its step (ingest, {', '.join(steps.kinds)}): {steps.kind}.{loose[0]}"
        )
    for_ingest = values.pop("ingest", {})
    seeds: dict[str, Any] = {kind: given(seed=seed) for kind in steps.kinds}
    overrides = merge(seeds, values, {steps.kind: given(offline=offline or None)})
    borrowed: dict[Any, str] = given(backbone=backbone, segmenter=segmenter)
    recipe = Recipe(name, method, preset, overrides, borrowed, workers, names_of(pool), start_from)
    with call(lake, device, workers) as opened:
        recipe.check(opened)
        ingested = ingest(
            path,
            lake=opened,
            dataset=dataset,
            fps=fps,
            source_fps=source_fps,
            neutral_ids=neutral_ids,
            keep_column=keep_column,
            settings=for_ingest,
            allow_failures=True,
        )
        if not opened.videos(ingested.dataset):
            raise SurglakeError(f"No video in {path} could be loaded")
        if not any(map(opened.labels.read, [ingested.dataset, *recipe.pooled])):
            raise SurglakeError(
                f"The videos are loaded as dataset {ingested.dataset!r}, but none has labels to learn from. "
                "Put a labels.csv beside them, or run `surglake serve` and open Label. Then fit again"
            )
        fitted = run(opened, ingested.dataset, recipe)
    report = report_of(fitted, ingested)
    if report.failures and not allow_failures:
        raise VideosFailed(report.failures, report)
    return report

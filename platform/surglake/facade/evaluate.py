"""`surglake.evaluate`."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from surglake.facade.calls import PlainPath, call, overrides_of
from surglake.facade.failures import VideosFailed
from surglake.lake import Lake
from surglake.lake.access_log import log_download
from surglake.lake.scratch import is_read_only
from surglake.reporting import tables
from surglake.reporting.description import describe
from surglake.reporting.field_files import write_field_files
from surglake.reporting.report import check_format, read_stills, save_report, write_result
from surglake.scoring.folders import score_folders
from surglake.scoring.outside import OutsidePredictions
from surglake.scoring.result import Result
from surglake.storage import Location
from surglake_jobs.evaluate import evaluate_models, home_dataset
from surglake_schemas.errors import UsageError
from surglake_schemas.manifest import PHASE_MODEL
from surglake_schemas.settings.base import given, resolve
from surglake_schemas.settings.ingest import IngestSettings

Contenders = PlainPath | Sequence[PlainPath | Sequence[PlainPath]]
_HEADLINE_SCORES = ("accuracy", "jaccard", "f1", "edit", "miou")


@dataclass(frozen=True)
class EvaluationReport:
    """The scores of one or more models. Shares are fractions from 0 to 1. A notebook shows it as tables.

    Attributes:
        result: The scores with the answers and the truth behind them.
        html: Where the lake keeps the HTML report, if it keeps one.
        files: The other files and folders that were written.
    """

    result: Result
    html: str | None = None
    files: Sequence[str] = ()

    @property
    def summary(self) -> dict[str, float | None]:
        """The first model's scores by name, such as `accuracy` and `jaccard`."""
        return self.result.summary

    @property
    def per_video(self) -> dict[str, dict[str, float | None]]:
        """The first model's scores for each video."""
        return self.result.figures["per_video"]

    @property
    def models(self) -> dict[str, dict[str, Any]]:
        """By name, each model's `summary`, `intervals`, `per_video`, `per_phase` and `confusion`."""
        return {model["name"]: model for model in self.result.figures["models"]}

    @property
    def comparisons(self) -> dict[str, dict[str, Any]]:
        """By name, how each later model differs from the first in each score, paired by video."""
        return {found["challenger"]: found["differences"] for found in self.result.figures["comparisons"]}

    @property
    def warnings(self) -> list[str]:
        """What a reader of the scores must know, such as that a model has seen a scored video."""
        return self.result.figures["warnings"]

    @property
    def failures(self) -> list[str]:
        """One line for each video that should have been scored and was not."""
        return [f"{video_id}: it failed to load, or has no predictions" for video_id in self.result.unscored]

    def __repr__(self) -> str:
        lines = [f"Scores on {tables.headline(describe(self.result))}"]
        for model in self.models.values():
            found = ((name, model["summary"].get(name)) for name in _HEADLINE_SCORES)
            scores = ", ".join(f"{name} {value:.1%}" for name, value in found if value is not None)
            lines.append(f"  {tables.model_label(model)}: {scores}")
        return "\n".join([*lines, *(f"Warning: {warning}" for warning in self.warnings)])

    def _repr_markdown_(self) -> str:
        return tables.markdown(describe(self.result), details=False)


def evaluate(
    models: Contenders = (),
    *,
    lake: Lake | PlainPath | None = None,
    dataset: str | None = None,
    split: str | None = None,
    protocol: str = "strict",
    predictions: Contenders = (),
    truth: PlainPath | None = None,
    fps: float | None = None,
    source_fps: float | None = None,
    predictions_fps: float | None = None,
    out: PlainPath | Sequence[PlainPath] = (),
    export: PlainPath | None = None,
    images: bool = False,
    device: str | None = None,
    settings: Mapping[str, Any] | None = None,
    config: PlainPath | None = None,
    allow_failures: bool = False,
) -> EvaluationReport:
    """Score models, folders of anyone's predictions, or both side by side.

    The predictions that a model lacks are computed first.

    Args:
        models: A name, `name@version` or exported folder, or a list of them. Each is compared with the
            first. A list within the list holds the seeds of one recipe: `[["a@1", "a@2"], "b"]`.
        lake: A `Lake`, a folder or `s3://bucket/prefix`. By default `SURGLAKE_LAKE`, or else `./lake`.
        dataset: Whose labels to score against. By default the models' own, or the lake's only one.
        split: `test` (the default), `val`, `train` or `all`.
        protocol: `strict`, `tecno`, `cholec80-relaxed` or `cataracts2020`.
        predictions: A folder of prediction files, or a list as for `models`. They follow the models.
        truth: A folder of label files to score `predictions` against, instead of the lake.
        fps: The rate at which files are scored. By default 1 against `truth`, and else the lake's rate.
        source_fps: The rate at which the files' frame numbers count.
        predictions_fps: The same, for the predictions alone.
        out: Files to write, each ending in `.html`, `.md`, `.tex`, `.csv` or `.json`.
        export: A folder for the models' predictions, as the field's per-frame files.
        images: Put frames, which show patients, in the HTML report.
        device: `cpu`, `cuda`, `cuda:N` or `auto`. By default `SURGLAKE_DEVICE`, or else `auto`.
        settings: Ingest settings for reading the files, such as `{"phase_names": {"0": "Preparation"}}`.
        config: A TOML file of such settings.
        allow_failures: Return the report even if some videos could not be scored.

    Returns:
        The scores, with intervals and comparisons.

    Raises:
        VideosFailed: Some videos of the split could not be scored. The others are.
    """
    recipes = _recipes(models)
    folders = [[Location.of(seed) for seed in seeds] for seeds in _recipes(predictions)]
    targets = [check_format(path) for path in _as_list(out)]
    if not (recipes or folders):
        raise UsageError("Name a model, or give a folder as the option `predictions`")
    if not folders:
        for_files = given(fps=fps, source_fps=source_fps, predictions_fps=predictions_fps, config=config)
        _refuse(
            "goes only with the option `predictions`", truth=truth, **for_files, settings=settings or None
        )
    elif recipes:
        _refuse("does not go with a model, which is scored on the lake's samples", truth=truth, fps=fps)
    if folders:
        _refuse("does not go with the option `predictions`", export=export)
    if truth is not None:
        _refuse("does not go with the option `truth`", dataset=dataset, split=split, images=images or None)
    reading = resolve(IngestSettings, overrides_of(config, settings), given(fps=fps, source_fps=source_fps))
    their_fps = resolve(IngestSettings, {"source_fps": predictions_fps}).source_fps

    with call(lake, device) as opened:
        split = split or "test"
        if truth is not None:
            result = score_folders(folders, Location.of(truth), protocol, reading, their_fps)
        elif not folders:
            result = evaluate_models(opened, recipes, dataset, split, protocol)
        else:
            bundles = [opened.models.get(model, [PHASE_MODEL]) for seeds in recipes for model in seeds]
            record = home_dataset(opened, bundles, dataset)
            outside = OutsidePredictions.read(opened, record, split, folders, reading, their_fps)
            if recipes:
                outside.require(list(outside.labelled))  # Before the models' work, which may take hours.
                result = outside.beside(evaluate_models(opened, recipes, record.dataset, split, protocol))
            else:
                result = outside.alone(protocol)
        stills = read_stills(opened, result) if images else None
        if stills:
            log_download(opened, "report", [(result.dataset, video_id) for video_id in stills])
        kept = save_report(opened, result, stills).uri if recipes and not is_read_only(opened) else None
        for target in targets:
            write_result(result, target, stills)
        if export is not None:
            targets += write_field_files(result, opened.videos(result.dataset), Location.of(export))
    report = EvaluationReport(result, kept, [target.uri for target in targets])
    if report.failures and not allow_failures:
        raise VideosFailed(report.failures, report)
    return report


def _as_list(values: Any) -> list[Any]:
    return [values] if isinstance(values, str | os.PathLike) else list(values)


def _recipes(contenders: Contenders) -> list[list[str]]:
    recipes = [[os.fspath(seed) for seed in _as_list(seeds)] for seeds in _as_list(contenders)]
    if not all(recipes):
        raise UsageError("A list of seeds is empty")
    return recipes


def _refuse(why: str, **options: Any) -> None:
    for name, value in options.items():
        if value is not None:
            raise UsageError(f"The option `{name}` {why}")

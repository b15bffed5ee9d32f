"""Compute the predictions that an evaluation lacks, then score them."""

import logging
from collections.abc import Sequence

from surglake.bundle import Bundle
from surglake.evaluation.protocols import find_protocol
from surglake.lake import Lake
from surglake.lake.repair import mending
from surglake.lake.scratch import is_read_only, scratch_over
from surglake.scoring import Result, score_models
from surglake.scoring.models import are_segmenters, match_phases, names_for, true_phases
from surglake.scoring.segmenters import match_classes, true_masks
from surglake.scoring.stored import store_scores
from surglake_jobs.predict import predict_dataset
from surglake_schemas.errors import UsageError
from surglake_schemas.manifest import PHASE_MODEL
from surglake_schemas.records import Dataset

Recipes = Sequence[Sequence[str]]
_log = logging.getLogger("surglake")


def evaluate_models(
    lake: Lake,
    recipes: Recipes,
    dataset: str | None,
    split: str = "test",
    protocol: str = "strict",
) -> Result:
    """Each recipe names one model or several seeds. A read-only lake keeps no predictions or scores."""
    if is_read_only(lake):
        _log.warning("%s is read-only: predictions, scores and the report are not kept there", lake.root)
        with scratch_over(lake) as scratch:
            return _evaluate(scratch, recipes, dataset, split, protocol)
    return _evaluate_and_store(lake, recipes, dataset, split, protocol)


def home_dataset(lake: Lake, models: Sequence[Bundle], named: str | None) -> Dataset:
    """The named dataset; or else the one that the models were trained on; or else the lake's only one."""
    homes = {model.manifest.dataset for model in models} & {known.dataset for known in lake.datasets()}
    return lake.dataset(named or (homes.pop() if len(homes) == 1 else None))


@mending
def _evaluate_and_store(
    lake: Lake, recipes: Recipes, dataset: str | None, split: str, protocol: str
) -> Result:
    result = _evaluate(lake, recipes, dataset, split, protocol)
    store_scores(lake, result)
    return result


def _evaluate(lake: Lake, recipes: Recipes, dataset: str | None, split: str, protocol: str) -> Result:
    """What would be refused is refused before any work."""
    grouped = [
        [lake.models.registered(model, [PHASE_MODEL, "segmenter"]) for model in seeds] for seeds in recipes
    ]
    bundles = [bundle for seeds in grouped for bundle in seeds]
    ids = [bundle.id for bundle in bundles]
    if twice := [model for model in ids if ids.count(model) > 1]:
        raise UsageError(
            f"{twice[0]} is named twice: an earlier version is NAME@VERSION (see `surglake models`)"
        )
    record = home_dataset(lake, bundles, dataset)
    dataset = record.dataset
    if are_segmenters(bundles):
        if protocol != "strict":
            raise UsageError("The option `protocol` is for phase models: a segmenter is scored by mIoU")
        true_masks(lake, dataset, split)
        match_classes(lake, bundles, dataset)
    else:
        find_protocol(protocol, names_for(protocol, record.phases, record))
        match_phases(lake, bundles, dataset, true_phases(lake, dataset, split))
    for bundle in bundles:
        for video_id, cause in predict_dataset(lake, bundle, dataset, split).failed.items():
            _log.warning("%s failed on %s: %s", bundle.id, video_id, cause)
    return score_models(lake, grouped, dataset, split, protocol)

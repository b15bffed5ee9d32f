"""Scores of segmenters: their masks in the lake against the ground-truth ones."""

import io
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from PIL import Image

from surglake.bundle import Bundle
from surglake.evaluation.segmentation import MaskScores, mask_confusion
from surglake.lake import Lake
from surglake.lake.names import match_names
from surglake.lake.samples import Stored
from surglake.masks import IGNORE
from surglake.scoring.coverage import NothingToScore, covered, failed_at_ingest, videos_of
from surglake.scoring.leaks import find_leaks
from surglake.scoring.provenance import training_curves
from surglake.scoring.result import Result, ScoredModel, listed
from surglake_schemas.errors import SurglakeError, UsageError
from surglake_schemas.tables import GROUND_TRUTH, MASKS


def score_segmenters(lake: Lake, recipes: Sequence[Sequence[Bundle]], dataset: str, split: str) -> Result:
    bundles = [bundle for seeds in recipes for bundle in seeds]
    record, truths = lake.dataset(dataset), true_masks(lake, dataset, split)
    lookups = match_classes(lake, bundles, dataset)
    stored = {bundle.id: lake.current(MASKS, dataset, bundle.id) for bundle in bundles}
    failed = failed_at_ingest(lake, dataset, split)
    videos, unscored, warnings = covered(
        list(truths), failed, stored, ["extract", "masks", "--dataset", dataset]
    )

    def run(bundle: Bundle) -> ScoredModel:
        def confusion(video: str) -> np.ndarray:
            return _confusion(
                truths[video], stored[bundle.id][video], lookups[bundle.id], len(record.classes)
            )

        with ThreadPoolExecutor() as pool:
            confusions = np.stack(list(pool.map(confusion, videos)))
        groups = record.anatomy_class_ids, record.instrument_class_ids
        scores = MaskScores(record.classes, tuple(videos), confusions, *groups)
        leaks = find_leaks(lake, bundle, dataset, videos)
        return ScoredModel(bundle.id, scores, curves=training_curves(lake, bundle), leaks=leaks)

    runs = [[run(bundle) for bundle in seeds] for seeds in recipes]
    return Result(runs, dataset, split, record.classes, warnings=warnings, unscored=unscored)


def true_masks(lake: Lake, dataset: str, split: str) -> dict[str, Stored]:
    masks = lake.current(MASKS, dataset, GROUND_TRUTH)
    truths = {v.video_id: masks[v.video_id] for v in videos_of(lake, dataset, split) if v.video_id in masks}
    if not truths:
        raise NothingToScore(lake, dataset, split, "ground-truth masks")
    return truths


def match_classes(lake: Lake, bundles: Collection[Bundle], dataset: str) -> dict[str, np.ndarray]:
    """For each segmenter, a table from its class ids to the dataset's. It must know every class there."""
    classes, lookups = lake.dataset(dataset).classes, {}
    for bundle in bundles:
        names = list(match_names(bundle.manifest.classes, classes).values())
        if unknown := [name for name in classes if name not in names]:
            raise UsageError(
                f"{bundle.id} cannot be scored on {dataset}: it has no class named {listed(unknown)} "
                f"(its classes: {', '.join(bundle.manifest.classes)})"
            )
        lookups[bundle.id] = np.full(256, IGNORE, np.uint8)
        lookups[bundle.id][[names.index(name) for name in classes]] = range(len(classes))
    return lookups


def _pngs(masks: Stored) -> Iterator[tuple[int, bytes]]:
    for rows in masks.batches(["frame_index", "png"], MASKS.rows_per_group):
        yield from zip(rows["frame_index"].to_pylist(), rows["png"].to_pylist(), strict=True)


def _confusion(truths: Stored, predictions: Stored, lookup: np.ndarray, class_count: int) -> np.ndarray:
    total = np.zeros((class_count, class_count + 1), np.int64)
    predicted = _pngs(predictions)
    for frame_index, true_png in _pngs(truths):
        png = next((png for index, png in predicted if index == frame_index), None)
        if png is None:
            raise SurglakeError(f"{truths.slot.video_id} has a true mask but no image at frame {frame_index}")
        truth = Image.open(io.BytesIO(true_png))
        # Scored at the truth's size, so that a small working size cannot flatter a segmenter.
        mask = Image.open(io.BytesIO(png)).resize(truth.size, Image.Resampling.NEAREST)
        total += mask_confusion(np.asarray(truth), lookup[np.asarray(mask)], class_count)
    return total

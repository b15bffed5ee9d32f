"""Intersection over union, from one confusion matrix pooled over all images."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from surglake.evaluation.protocols import confusion_matrix, ratio
from surglake.evaluation.scores import defined
from surglake.masks import IGNORE
from surglake_schemas.errors import SurglakeError


def mask_confusion(truth: np.ndarray, predicted: np.ndarray, class_count: int) -> np.ndarray:
    """Pixels by true class (rows) and predicted class, for one mask or a batch. Sum these to pool them.

    Pixels whose truth is `IGNORE` are left out. An extra last column takes predictions of no known class.
    """
    if truth.shape != predicted.shape:
        raise SurglakeError(f"A mask of shape {predicted.shape} cannot be scored against {truth.shape}")
    known = truth != IGNORE
    true_ids = truth[known]
    if true_ids.size and true_ids.max() >= class_count:
        raise SurglakeError(f"A true mask holds class {true_ids.max()}, but there are {class_count} classes")
    return confusion_matrix(true_ids, np.minimum(predicted[known], class_count), class_count + 1)[:-1]


def class_iou(confusion: np.ndarray) -> np.ndarray:
    """NaN for a class that is neither present nor predicted."""
    hits = confusion.diagonal()
    return ratio(hits, confusion.sum(1) + confusion.sum(0)[: len(hits)] - hits)


def mask_scores(
    confusion: np.ndarray, anatomy_class_ids: Sequence[int] = (), instrument_class_ids: Sequence[int] = ()
) -> dict[str, float | None]:
    """`miou`, `miou_anatomy`, `miou_instruments` and `pixel_accuracy`; None where no class counts."""
    iou = class_iou(confusion)
    groups = {
        "miou": iou,
        "miou_anatomy": iou[list(anatomy_class_ids)],
        "miou_instruments": iou[list(instrument_class_ids)],
    }
    means = {name: ratio(np.nansum(values), np.isfinite(values).sum()) for name, values in groups.items()}
    means["pixel_accuracy"] = ratio(confusion.trace(), confusion.sum())
    return {name: defined(float(value)) for name, value in means.items()}


@dataclass(frozen=True, eq=False)
class MaskScores:
    """A segmenter's scores by video, shaped like `Scores` so that intervals and comparisons take either."""

    classes: Sequence[str]
    videos: tuple[str, ...]
    confusions: np.ndarray
    """One `mask_confusion` for each video."""
    anatomy_class_ids: Sequence[int]
    instrument_class_ids: Sequence[int]
    protocol: str = "miou"

    @property
    def confusion(self) -> np.ndarray:
        return self.confusions.sum(0)[:, :-1]

    @cached_property
    def summary(self) -> dict[str, float | None]:
        return self._scores(self.confusions.sum(0))

    @cached_property
    def per_video(self) -> dict[str, dict[str, float | None]]:
        return dict(zip(self.videos, map(self._scores, self.confusions), strict=True))

    @cached_property
    def per_phase(self) -> dict[str, dict[str, float | None]]:
        iou = class_iou(self.confusions.sum(0))
        return {name: {"iou": defined(value)} for name, value in zip(self.classes, iou, strict=True)}

    def resampled(self, counts: np.ndarray) -> dict[str, np.ndarray]:
        draws = [self._scores(pooled) for pooled in np.tensordot(counts, self.confusions.astype(float), 1)]
        return {name: np.array([draw[name] for draw in draws], float) for name in draws[0]}

    def _scores(self, confusion: np.ndarray) -> dict[str, float | None]:
        return mask_scores(confusion, self.anatomy_class_ids, self.instrument_class_ids)

"""Fitting the footage judge. Its thresholds come from how far each surgery lies from the other ones."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from surglake.bundle import Bundle
from surglake.graphs.descriptor import descriptor_width
from surglake.models.footage import FootageJudge
from surglake.timeline import covered_by
from surglake.training.data.sequences import LabelledSequence
from surglake_schemas.manifest import Manifest, Role

_MOST_SAMPLES = 8192
"""Of all videos together."""
_FEWEST_SAMPLES = 40
_FEWEST_MARKED = 20
_FOLDS = 5
_SAMPLES_PER_AXIS = 8
"""With as many axes as samples, the axes would describe single frames."""
_SHRINKAGE = 0.3
"""The variance that every direction is granted, as a share of the mean one. It absorbs the noise of int8."""
_USUAL, _NEARLY_ALL = 0.8, 0.995
"""Quantiles. Labelled surgery itself has a tenth or so of trocars, smoke and glimpses of the theatre."""
_STRANGE_SPREADS = 2.5
"""A spread is the step from the median log distance to the `_USUAL` one."""
_LEAST_SPREAD = 0.2
"""Videos that are all alike say little about how the next one may differ."""
_UNTESTED_SPREADS = 1.5
"""The widening where the image network has learnt from every video, which makes them all look familiar."""


class Examples(NamedTuple):
    """Of one video, as `FootageJudge.directions` gives them, in the order of time."""

    surgery: Tensor
    marked: Tensor
    """Labelled as out of body."""
    patient: str
    is_new_to_encoder: bool


def plan_judge(manifest: Manifest, parents: Mapping[Role, Bundle]) -> Manifest:
    """With the judge's entry in `network`. A model that cannot read a video has no footage to judge."""
    if not (manifest.settings.get("judge_footage") and manifest.reads_video):
        return manifest
    network = manifest.network
    graphs = 0
    if "segmenter" in parents:
        graphs = descriptor_width(len(manifest.classes), network["embedding_width"])
    # A backbone's features say more than graphs do. A spotter's logits say nothing of what else is there.
    columns = [network["spotted_tools"], network["width"] - graphs] if "backbone" in parents else [0, graphs]
    encoder = (parents.get("backbone") or parents["segmenter"]).manifest
    has_learnt = not encoder.settings.get("frozen") and bool(encoder.seen & manifest.trained_on.keys())
    judge: dict[str, Any] = {"columns": columns, "encoder_has_learnt": has_learnt}
    return manifest.model_copy(update={"network": network | {"judge": judge}})


def learn_footage(judge: FootageJudge | None, videos: Sequence[LabelledSequence]) -> None:
    """Surgery is whatever has a phase label and a signal, and is not marked as out of body."""
    if judge is not None:
        share = math.ceil(_MOST_SAMPLES / len(videos))
        fit_judge(judge.cpu(), [_examples(judge, video, share) for video in videos])


def _examples(judge: FootageJudge, sequence: LabelledSequence, most: int) -> Examples:
    source, manifest = sequence.source, sequence.manifest
    vectors, has_signal = sequence.inputs(), source.has_signal()
    is_marked = covered_by(source.labels.out_of_body, source.grid()[1])

    def some_of(wanted: np.ndarray) -> Tensor:
        rows = np.flatnonzero(wanted & has_signal)
        return judge.directions(torch.tensor(vectors[rows[:: 1 + len(rows) // most]]))

    return Examples(
        some_of(sequence.shows_surgery() & ~is_marked),
        some_of(is_marked),
        source.video.patient or source.video.key,
        source.video.split == "val" or not manifest.network["judge"]["encoder_has_learnt"],
    )


def fit_judge(judge: FootageJudge, videos: Sequence[Examples]) -> None:
    """With too little to go on, it is left calling everything surgery."""
    videos = [video for video in videos if len(video.surgery)]
    if sum(len(video.surgery) for video in videos) < _FEWEST_SAMPLES:
        return
    patients = [video.patient for video in videos]
    surgery, folds = _in_folds([video.surgery for video in videos], patients)
    marked, marked_folds = _in_folds([video.marked for video in videos], patients)
    distances, likeness = torch.empty(2, len(surgery))
    for fold in folds.unique():
        _describe(judge, surgery[folds != fold], marked[marked_folds != fold])
        distances[folds == fold], likeness[folds == fold] = judge.measure(surgery[folds == fold])
    _describe(judge, surgery, marked)

    is_new = torch.cat([torch.full((len(video.surgery),), video.is_new_to_encoder) for video in videos])
    thresholds = _thresholds(distances, 1 if is_new.sum() >= _FEWEST_SAMPLES else _UNTESTED_SPREADS)
    if is_new.any():
        thresholds = thresholds.maximum(_thresholds(distances[is_new], 1))
    judge.strange_from.copy_(thresholds[0])
    judge.out_of_body_from.copy_(thresholds[1])
    if judge.marked_direction.any():
        # Surgery scores 0 on average and marked samples 1.
        judge.marked_from.copy_(likeness.quantile(_NEARLY_ALL).clamp(min=0.5))


def _in_folds(videos: list[Tensor], patients: Sequence[str]) -> tuple[Tensor, Tensor]:
    """All samples, and the fold of each: by patient or, with only one, by stretch of time."""
    samples, order = torch.cat(videos), sorted(set(patients))
    if len(order) == 1:
        return samples, torch.arange(len(samples)) * _FOLDS // max(len(samples), 1)
    folds = torch.tensor([order.index(patient) % _FOLDS for patient in patients])
    return samples, folds.repeat_interleave(torch.tensor([len(video) for video in videos]))


def _describe(judge: FootageJudge, surgery: Tensor, marked: Tensor) -> None:
    """The inverse of the shrunk covariance is, up to a factor, the identity minus `axes @ axes.T`."""
    judge.mean.copy_(surgery.mean(dim=0))
    offsets = surgery - judge.mean
    count = max(1, min(judge.axes.shape[1], len(surgery) // _SAMPLES_PER_AXIS))
    with torch.random.fork_rng(devices=()):
        torch.default_generator.manual_seed(0)
        _, lengths, axes = torch.svd_lowrank(offsets, count)
    granted = (_SHRINKAGE * offsets.square().sum(dim=0).mean()).clamp(min=1e-6 * len(surgery))
    judge.axes.zero_()[:, :count] = axes * (lengths.square() / (lengths.square() + granted)).sqrt()
    judge.marked_direction.zero_()
    if len(marked) >= _FEWEST_MARKED:
        gap = marked.mean(dim=0) - judge.mean
        direction = gap - judge.axes @ (gap @ judge.axes)  # Fisher's linear discriminant.
        judge.marked_direction.copy_(direction / (direction @ gap).clamp(min=1e-12))


def _thresholds(distances: Tensor, widening: float) -> Tensor:
    """The distances from which a sample is strange, and out of body."""
    logs = distances.clamp(min=1e-5).log()
    median, usual, nearly_all = logs.quantile(torch.tensor([0.5, _USUAL, _NEARLY_ALL]))
    spread = widening * (usual - median).clamp(min=_LEAST_SPREAD)
    strange = median + _STRANGE_SPREADS * spread
    # Out of body is halfway to a vector that has nothing in common with surgery: at about 1, whose log is 0.
    return torch.stack([strange, nearly_all.maximum(strange / 2)]).exp()

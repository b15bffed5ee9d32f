"""Training targets from phase timestamps. They are worked out anew, and never stored or scored."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import expit

from surglake.models.feature_layout import split_features
from surglake.run_lengths import Runs
from surglake.timeline import UNLABELLED
from surglake.training.data.boundaries import Sparse, infer_phases

_AXES = 32
"""Wider features are reduced to so many principal components."""
_MOST_SAMPLES = 8192
"""For those components, of all videos together."""
_SIGNAL_PENALTY, _APPEARANCE_PENALTY = 1e-4, 0.1
"""Tools mean the same in every patient, and appearance does not."""


def fill_between(
    labelled: Sequence[np.ndarray],
    clicked: Sequence[np.ndarray],
    inputs: Callable[[int], np.ndarray],
    *,
    phase_count: int,
    fps: float,
    spotted_tools: int = 0,
) -> list[np.ndarray]:
    """Each video's `labelled` phase ids, and around each `clicked` sample the rest of its phase.

    Both are (T,), with UNLABELLED where they say nothing. `inputs(n)` gives the (T, width) input of video n.
    """
    clicked = [
        np.where(ids == UNLABELLED, clicks, UNLABELLED) for ids, clicks in zip(labelled, clicked, strict=True)
    ]
    if all((clicks == UNLABELLED).all() for clicks in clicked):
        return list(labelled)
    signals, penalties = _signals(inputs, [len(ids) for ids in labelled], spotted_tools)
    videos = [
        Sparse(x, np.maximum(ids, clicks), bool((clicks != UNLABELLED).any()))
        for x, ids, clicks in zip(signals, labelled, clicked, strict=True)
    ]
    # On appearance alone, a classifier that learns from its own answers drifts from phases to scenes.
    inferred = infer_phases(videos, phase_count, fps, penalties, relearn=_SIGNAL_PENALTY in penalties)
    filled = []
    for ids, clicks, guess in zip(labelled, clicked, inferred, strict=True):
        # A segment that a person drew ends where they ended it.
        filled.append(ids.copy())
        for start, end, phase in zip(*Runs.of(np.where(ids == UNLABELLED, guess, UNLABELLED)), strict=True):
            if (clicks[start:end] != UNLABELLED).any():
                filled[-1][start:end] = phase
    return filled


def _signals(
    inputs: Callable[[int], np.ndarray], lengths: Sequence[int], spotted_tools: int
) -> tuple[list[np.ndarray], np.ndarray]:
    """A few numbers for each sample, and the penalty of each. One video's input is in memory at a time."""
    step, videos = 1 + sum(lengths) // _MOST_SAMPLES, range(len(lengths))
    if inputs(0).shape[1] <= _AXES and not spotted_tools:
        sample = np.concatenate([inputs(n)[::step].copy() for n in videos])
        low, span = sample.min(axis=0), np.ptp(sample, axis=0)
        scaled = [(inputs(n) - low) / np.where(span > 0, span, 1) for n in videos]
        return scaled, np.full(len(low), _SIGNAL_PENALTY)

    def appearance(n: int) -> np.ndarray:
        """Patients and cameras differ more than phases do."""
        features = split_features(inputs(n), spotted_tools).appearance
        return np.subtract(features, features.mean(axis=0))

    sample = np.concatenate([appearance(n)[::step].copy() for n in videos])
    variances = sample.var(axis=0)
    scale = 1 / np.sqrt(variances + 0.05 * variances.mean() + 1e-12)
    axes = _principal_axes(sample * scale) * scale[:, None]
    signals = [
        np.hstack([expit(split_features(inputs(n), spotted_tools).tool_logits), appearance(n) @ axes])
        for n in videos
    ]
    return signals, np.repeat([_SIGNAL_PENALTY, _APPEARANCE_PENALTY], [spotted_tools, axes.shape[1]])


def _principal_axes(sample: np.ndarray) -> np.ndarray:
    """(width, axes), along each of which the sample has a variance of 1."""
    import torch

    with torch.random.fork_rng(devices=()):
        torch.default_generator.manual_seed(0)
        _, lengths, axes = torch.svd_lowrank(torch.from_numpy(sample), min(_AXES, *sample.shape), niter=4)
    return (axes * len(sample) ** 0.5 / lengths.clamp(min=1e-3 * lengths[0].item() + 1e-9)).numpy()

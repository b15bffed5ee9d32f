"""Losses and counts over phase labels. Unlabelled samples count for nothing."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from surglake.timeline import UNLABELLED


def class_weights(targets: Iterable[np.ndarray], count: int, power: float) -> Tensor:
    """Median-frequency weights, raised to `power`."""
    counts = sum((np.bincount(ids[ids != UNLABELLED], minlength=count) for ids in targets), np.zeros(count))
    weights = np.ones(count)
    if counts.any():
        weights[counts > 0] = np.median(counts[counts > 0]) / counts[counts > 0]
    return torch.tensor(weights**power, dtype=torch.float32)


def phase_loss(logits: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    """The sum over samples of weighted cross-entropy, on (samples, phases) logits."""
    return F.cross_entropy(logits.float(), targets, weights, ignore_index=UNLABELLED, reduction="sum")


def smoothing_loss(logits: Tensor) -> Tensor:
    """MS-TCN's truncated squared change in log-probability from one step to the next, on (..., T, phases)."""
    logs = logits.log_softmax(-1)
    changes = (logs[..., 1:, :] - logs[..., :-1, :].detach()).square().clamp(max=16)
    return changes.sum() / max(changes.numel(), 1)


def count_correct(logits: Tensor, targets: Tensor) -> Tensor:
    """(correct, labelled)"""
    return torch.stack([(logits.argmax(-1) == targets).sum(), (targets != UNLABELLED).sum()]).double().cpu()


def mean_accuracy(counts: Tensor) -> dict[str, float]:
    """From a (correct, labelled) row per video: accuracy per video, then the mean."""
    counts = counts[counts[:, 1] > 0]
    return {"accuracy": (counts[:, 0] / counts[:, 1]).mean().item()} if len(counts) else {}

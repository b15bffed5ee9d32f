"""Fitting an `OrderFilter`: a linear discriminant for its evidence, and counts for the order of phases."""

from collections.abc import Iterable

import numpy as np
import torch

from surglake.models.temporal.order_filter import OrderFilter
from surglake.timeline import UNLABELLED

_SHRINKAGE = 0.6
"""Of the covariance towards a sphere. The samples are many, but the patients are few."""
_LOOKS_PER_PHASE = 10
"""Neighbouring samples say much the same, so a phase of the usual length counts as this many."""
_UNSEEN_CHANGE, _LATE_START = 1e-5, 0.01
"""The chance of a change that no label shows, for each sample; and of beginning in any other phase."""


def fit_order_filter(model: OrderFilter, videos: Iterable[tuple[np.ndarray, np.ndarray]]) -> None:
    """Each video is its (T, width) input, after the context, and its (T,) phase ids."""
    width, phase_count = model.weight.shape
    products, changes = np.zeros((width, width)), np.zeros((phase_count, phase_count))
    sums, counts, openings = [], [], np.zeros(phase_count)
    for inputs, targets in videos:
        x, ids = inputs[targets != UNLABELLED], targets[targets != UNLABELLED]
        products += x.T @ x
        sums.append(np.eye(phase_count)[ids].T @ x)
        counts.append(np.bincount(ids, minlength=phase_count))
        np.add.at(changes, (ids[:-1], ids[1:]), 1)
        openings[ids[0]] += 1
    totals = np.sum(counts, axis=0)
    # Each patient counts once in a phase's mean, however long that phase took.
    means = (np.array(sums) / np.maximum(counts, 1)[..., None]).sum(axis=0)
    means /= np.count_nonzero(counts, axis=0).clip(min=1)[:, None]
    crossed = means.T @ np.sum(sums, axis=0)
    covariance = (products - crossed - crossed.T + means.T * totals @ means) / totals.sum()
    sphere = (np.trace(covariance) / width + 1e-12) * np.eye(width)
    weight = np.linalg.solve((1 - _SHRINKAGE) * covariance + _SHRINKAGE * sphere, means.T)

    runs = len(counts) + changes.sum() - np.trace(changes)
    trust = min(1, _LOOKS_PER_PHASE * runs / totals.sum())
    transitions = changes / changes.sum(axis=1, keepdims=True).clip(min=1) + _UNSEEN_CHANGE
    fitted = {
        "weight": trust * weight,
        "bias": np.where(totals > 0, -trust * (means.T * weight).sum(axis=0) / 2, -np.inf),
        "transitions": transitions / transitions.sum(axis=1, keepdims=True),
        "first": openings / openings.sum() + _LATE_START,
    }
    model.load_state_dict({name: torch.from_numpy(values) for name, values in fitted.items()})

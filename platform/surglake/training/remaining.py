"""Fitting remaining time, on the phases that a model shows in whole operations."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.stats import norm, t

from surglake.models.temporal.remaining import TERMS, RemainingTime

FEWEST_OPERATIONS = 3
_MOMENTS = 100
"""From each operation, so that each counts the same."""
_UNITS_IN_AN_OPERATION = 30
_FOLDS = 10
_ENDS = (0.1, 0.9)
_PULL_TO_LEVEL = 1.0
"""The ridge penalty on a curve's slopes, in operations' worth of moments."""


class Operation(NamedTuple):
    """Its samples of surgery."""

    phase_ids: np.ndarray
    times_s: np.ndarray
    end_s: float
    patient: str


def fit_remaining(model: RemainingTime, operations: Sequence[Operation]) -> None:
    phase_ids, clocks_s, left_s = map(
        torch.cat, zip(*(_moments(model, each) for each in operations), strict=True)
    )
    usual_s = np.median([each.end_s - each.times_s[0] for each in operations])
    model.unit_s.fill_(usual_s / _UNITS_IN_AN_OPERATION)
    model.longest_s.zero_().scatter_reduce_(0, phase_ids[:, None].expand(-1, 2), clocks_s, "amax")
    terms, logs = model.terms(phase_ids, clocks_s).double().numpy(), (left_s / model.unit_s).log1p().numpy()
    phases, count = phase_ids.numpy(), model.phase_count
    model.weights.copy_(torch.from_numpy(_curves(phases, terms, logs, count)))

    patients = np.unique([each.patient for each in operations], return_inverse=True)[1]
    owners = np.repeat(patients if patients.any() else np.arange(len(operations)), _MOMENTS)
    errors = np.empty(len(logs))
    for fold in np.unique(owners % _FOLDS):
        out = owners % _FOLDS == fold
        curves = _curves(phases[~out], terms[~out], logs[~out], count)
        errors[out] = logs[out] - (terms[out] * curves[phases[out]]).sum(axis=1)
    model.margins.copy_(torch.tensor(_margins(errors, len(set(owners)))))


def _moments(model: RemainingTime, operation: Operation) -> tuple[torch.Tensor, ...]:
    phase_ids, times_s = torch.from_numpy(operation.phase_ids), torch.from_numpy(operation.times_s)
    rows = ((torch.arange(_MOMENTS) + 0.5) * len(times_s) / _MOMENTS).long()
    return phase_ids[rows], model.clocks(phase_ids, times_s)[rows], operation.end_s - times_s[rows]


def _curves(phases: np.ndarray, terms: np.ndarray, logs: np.ndarray, count: int) -> np.ndarray:
    """A phase that was never shown is left with the clock alone."""
    curves = np.tile(_median_curve(terms, logs), (count, 1))
    for phase in np.unique(phases):
        curves[phase] = _median_curve(terms[phases == phase], logs[phases == phase])
    return curves


def _median_curve(terms: np.ndarray, logs: np.ndarray) -> np.ndarray:
    """Least absolute errors by reweighted least squares, since the median has the lowest mean error."""
    ridge = np.diag([0, *[_PULL_TO_LEVEL * _MOMENTS / _UNITS_IN_AN_OPERATION] * (TERMS - 1)])
    weights = np.ones(len(logs))
    for _ in range(8):
        curve = np.linalg.solve((terms.T * weights) @ terms + ridge, (terms.T * weights) @ logs)
        weights = 0.3 / np.maximum(np.abs(logs - terms @ curve), 0.1)
    return curve


def _margins(errors: np.ndarray, patient_count: int) -> list[float]:
    """Widened as Student's t is, since a few operations show only some of the ways that the next may go."""
    low, high = np.quantile(errors, _ENDS) * t.ppf(_ENDS[1], patient_count - 1) / norm.ppf(_ENDS[1])
    return [0, min(low, 0), max(high, 0)]

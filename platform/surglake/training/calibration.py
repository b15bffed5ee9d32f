"""Fitting the temperature and the decoder, on each video's output from a network that never trained on it."""

from collections.abc import Sequence
from itertools import product

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from surglake.evaluation import score
from surglake.evaluation.segments import Runs
from surglake.inference.decoder import decode
from surglake.timeline import UNLABELLED

_BASE_COSTS = (0, 1, 2, 4, 8, 16)
_COSTS_PER_NAT = (0, 2, 5, 12, 30)
_TO_SPARE = {"accuracy": 0.0125, "jaccard": 0.035}
"""What steadiness may cost, against the best that any decoder scores."""
_VIDEOS_TO_SEARCH = 8
"""On fewer videos the search fits their noise, and can cost ten points. A mild, fixed decoder does not."""
_MILD_COST_PER_NAT = 2


def fit_temperature(logits: Sequence[np.ndarray], truths: Sequence[np.ndarray]) -> float:
    """The divisor of the logits that makes the truth most likely, with each video counting the same."""

    def surprise(log_temperature: float) -> float:
        total = 0.0
        for video, truth in zip(logits, truths, strict=True):
            known = np.flatnonzero(truth != UNLABELLED)
            total -= log_softmax(video / np.exp(log_temperature), axis=1)[known, truth[known]].mean()
        return total

    # Data that is never got wrong would drive it to zero, and every confidence to one.
    return float(np.exp(minimize_scalar(surprise, bounds=(-0.5, 2.5), options={"xatol": 0.01}).x))


def fit_switch_costs(
    logits: Sequence[np.ndarray], truths: Sequence[np.ndarray], phases: list[str], fps: float, offline: bool
) -> np.ndarray:
    """The steadiest decoder, by edit score, among those that give up little accuracy and Jaccard.

    A switch costs more the rarer it is in the labels, and the longer the phase that it ends usually lasts.
    """
    changes, lengths = np.full((len(phases),) * 2, 0.1), np.ones((2, len(phases)))
    for truth in truths:
        starts, ends, ids = Runs.of(truth[truth != UNLABELLED])
        np.add.at(changes, (ids[:-1], ids[1:]), 1)
        np.add.at(lengths[0], ids, ends - starts)
        np.add.at(lengths[1], ids, 1)
    surprise = -np.log(changes / changes.sum(axis=1, keepdims=True))
    usual = np.log(lengths[0] / lengths[1])
    reluctance = np.exp((usual - usual.mean()) / 2)[:, None] * (1 - np.eye(len(phases))) * fps
    if len(truths) < _VIDEOS_TO_SEARCH:
        return np.asarray(_MILD_COST_PER_NAT * surprise * reluctance, np.float32)
    grid = product(_BASE_COSTS, _COSTS_PER_NAT)
    candidates = np.array([(base + per_nat * surprise) * reluctance for base, per_nat in grid], np.float32)

    paths = [decode(video, candidates, offline) for video in logits]
    named = {str(video): truth for video, truth in enumerate(truths)}
    results = [
        score(named, {str(video): path[n] for video, path in enumerate(paths)}, phases)
        for n in range(len(candidates))
    ]
    affordable = np.ones(len(candidates), bool)
    for name, spare in _TO_SPARE.items():
        overall = np.array([result.summary[name] for result in results])
        affordable &= overall >= overall[affordable].max() - spare
    merit = np.array([[result.summary["edit"], result.summary["accuracy"]] for result in results]) @ [1, 0.01]
    return np.asarray(candidates[np.argmax(np.where(affordable, merit, -1))])

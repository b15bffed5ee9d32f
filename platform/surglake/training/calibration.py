"""Fitting the temperature and the decoder, on each video's output from a network that never trained on it."""

import math
from collections.abc import Callable, Sequence
from itertools import product

import numpy as np
import torch
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from surglake.evaluation import score
from surglake.inference.decoder import Penalties, decode
from surglake.models.temporal.ensemble import Ensemble
from surglake.run_lengths import Runs
from surglake.timeline import UNLABELLED
from surglake_schemas.manifest import Manifest

_BASE_COSTS = (0, 1, 4)
_COSTS_PER_NAT = (0, 0.5, 2, 5, 12)
_RETURN_PENALTIES = (0, 8, 24, 64)
_WORTH = {"accuracy": 2, "jaccard": 1, "edit": 1 / 3}
"""A point of accuracy buys six of edit score."""
_NOISE_IN_MERIT = 0.005
"""Decoders this close differ by chance in merit, but widely in edit score. The steadiest is kept."""
_MOST_VIDEOS = 100
_VIDEOS_TO_SEARCH = 8
"""On fewer videos the search fits their noise, and can cost ten points. A mild, fixed decoder does not."""
_MILD_COST_PER_NAT = 2
_COST_PER_NAT_OF_A_SPOTTER = 4
"""Its false alarms come in bursts, each of which would be a change of phase."""


def calibrate(
    ensemble: Ensemble,
    manifest: Manifest,
    truths: Sequence[np.ndarray],
    logits_of: Callable[[int], np.ndarray],
) -> None:
    """`logits_of(n)` is the (T, phases) output for `truths[n]`, before calibration."""
    chosen = range(0, len(truths), math.ceil(len(truths) / _MOST_VIDEOS))
    logits, truths = [logits_of(n) for n in chosen], [truths[n] for n in chosen]
    reads_spotter = bool(manifest.network.get("spotted_tools"))
    temperature = fit_temperature(logits, truths, reads_spotter)
    logits = [video / temperature for video in logits]
    penalties = fit_penalties(
        logits, truths, manifest.phases, manifest.sampling.fps, manifest.offline, reads_spotter
    )
    ensemble.temperature.fill_(temperature)
    ensemble.switch_costs.copy_(torch.from_numpy(penalties.switches[0]))
    ensemble.return_tolls.copy_(torch.from_numpy(penalties.returns[0]))


def fit_temperature(
    logits: Sequence[np.ndarray], truths: Sequence[np.ndarray], reads_spotter: bool = False
) -> float:
    """The divisor of the logits that makes the truth most likely, with each video counting the same."""

    def surprise(log_temperature: float) -> float:
        total = 0.0
        for video, truth in zip(logits, truths, strict=True):
            known = np.flatnonzero(truth != UNLABELLED)
            total -= log_softmax(video / np.exp(log_temperature), axis=1)[known, truth[known]].mean()
        return total

    # Data that is never got wrong would drive it to zero, and every confidence to one. A few videos, which a
    # backbone may have learnt from, are no reason to be surer at all, except that the noise which training
    # adds to a spotter's logits leaves a network too modest.
    lowest = -0.5 if len(truths) >= _VIDEOS_TO_SEARCH else -0.25 * reads_spotter
    return float(np.exp(minimize_scalar(surprise, bounds=(lowest, 2.5), options={"xatol": 0.01}).x))


def fit_penalties(
    logits: Sequence[np.ndarray],
    truths: Sequence[np.ndarray],
    phases: list[str],
    fps: float,
    offline: bool,
    reads_spotter: bool = False,
) -> Penalties:
    """The one decoder that best trades accuracy for steadiness."""
    if len(truths) < _VIDEOS_TO_SEARCH:
        cost = _COST_PER_NAT_OF_A_SPOTTER if reads_spotter else _MILD_COST_PER_NAT
        return _penalties(truths, len(phases), fps, [(0, cost, 0)])
    grid = list(product(_BASE_COSTS, _COSTS_PER_NAT, (0,) if offline else _RETURN_PENALTIES))
    candidates = _penalties(truths, len(phases), fps, grid)
    paths = [decode(video, candidates, offline) for video in logits]
    named = {str(video): truth for video, truth in enumerate(truths)}

    summaries = [
        score(named, {str(video): path[n] for video, path in enumerate(paths)}, phases).summary
        for n in range(len(grid))
    ]
    merits = np.array([sum(worth * (row[name] or 0) for name, worth in _WORTH.items()) for row in summaries])
    as_good = np.flatnonzero(merits >= merits.max() - _NOISE_IN_MERIT)
    best = [max(as_good, key=lambda n: (summaries[n]["edit"] or 0, merits[n]))]
    return Penalties(candidates.switches[best], candidates.returns[best])


def _penalties(
    truths: Sequence[np.ndarray], phase_count: int, fps: float, grid: Sequence[tuple[float, float, float]]
) -> Penalties:
    """A switch costs more the rarer it is in the labels, and the longer the phase that it ends usually lasts.

    A phase that the labels often return to, such as an idle one, has next to no return penalty.
    """
    changes = np.full((phase_count, phase_count), 0.1)
    samples, visits, videos = np.ones((3, phase_count))
    for truth in truths:
        starts, ends, ids = Runs.of(truth[truth != UNLABELLED])
        np.add.at(changes, (ids[:-1], ids[1:]), 1)
        np.add.at(samples, ids, ends - starts)
        np.add.at(visits, ids, 1)
        videos[np.unique(ids)] += 1
    surprise = -np.log(changes / changes.sum(axis=1, keepdims=True))
    length = samples / visits / np.exp(np.log(samples / visits).mean())
    reluctance = length[:, None] ** 0.75 / length**0.25 * (1 - np.eye(phase_count)) * fps
    return Penalties(
        np.array([(base + per_nat * surprise) * reluctance for base, per_nat, _ in grid], np.float32),
        np.array([penalty * fps * (videos / visits) ** 2 for *_, penalty in grid], np.float32),
    )

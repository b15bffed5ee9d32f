"""Where the boundaries lie between moments whose phases are known: arrays in, arrays out.

Between two timestamps of different phases there is one boundary. Two steps take turns: learning from
all videos how each phase looks and how long it lasts, and weighing every place for every boundary by that.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax, softmax

from surglake.run_lengths import Runs
from surglake.timeline import UNLABELLED

_ROUNDS = 6
_FOLDS = 5
"""A video is judged by what the others look like, since a classifier would learn its own first guess."""
_SECONDS_PER_LOOK = 15.0
"""Neighbouring samples are much alike, so this much video counts as one piece of evidence."""
_PLACES = 128
"""The most that are tried for one boundary."""
_MOST_SAMPLES = 8192
"""For the classifier, of all videos together."""
_STEPS, _BIAS_PENALTY = 20, 1e-4
_NEAR = 0.2
"""Of the way to the nearest other timestamp: so far, a timestamp's phase nearly always holds."""
_SURE = 0.9
_USUAL_LOG_SPREAD, _USUAL_WEIGHT = 0.6, 2
"""Of a phase's duration between surgeries, and how many surgeries that guess counts as."""


@dataclass(frozen=True)
class Sparse:
    """One video."""

    signals: np.ndarray
    """(T, a few dozen) numbers that describe each sample."""
    known: np.ndarray
    """(T,) phase ids where a label or a timestamp gives one, and else UNLABELLED."""
    has_timestamps: bool


class _Belief(NamedTuple):
    chances: np.ndarray
    """(T, phases). Zero for a sample of which nothing is believed."""
    segments: np.ndarray
    """A row for each: its phase, and the expected log of its length and square of that."""


def infer_phases(
    videos: Sequence[Sparse], phase_count: int, fps: float, penalties: np.ndarray, *, relearn: bool
) -> list[np.ndarray]:
    """Each video's (T,) phase ids, with every sample filled in if it has timestamps.

    `penalties` is the classifier's weight decay for each signal. It learns from the samples near a timestamp
    or, with `relearn`, from all that the round before was sure of.
    """
    signals = [np.pad(video.signals, ((0, 0), (0, 1)), constant_values=1) for video in videos]
    examples = [_near_timestamps(video.known) if video.has_timestamps else video.known for video in videos]
    clicked = [n for n, video in enumerate(videos) if video.has_timestamps]
    evidence = {n: np.zeros((len(videos[n].known), phase_count)) for n in clicked}
    beliefs = [
        _weigh(video.known, evidence[n], None) if video.has_timestamps else _certain(video.known, phase_count)
        for n, video in enumerate(videos)
    ]
    folds = sorted({n % _FOLDS for n in clicked}) if len(videos) > 1 else []
    weights = np.zeros((_FOLDS, len(penalties) + 1, phase_count), np.float32)
    for round_ in range(_ROUNDS):
        for fold in folds if relearn or not round_ else ():
            x, ids = _sampled([(signals[n], examples[n]) for n in range(len(videos)) if n % _FOLDS != fold])
            chances = (ids[:, None] == np.arange(phase_count)).astype(np.float32)
            if not len(x):
                continue
            weights[fold] = _fit_classifier(x, chances, weights[fold], np.append(penalties, _BIAS_PENALTY))
            shares = chances.mean(axis=0)
            for n in (n for n in clicked if n % _FOLDS == fold):
                # The durations say how common a phase is, so the classifier must not say it again.
                ratios = log_softmax(signals[n] @ weights[fold], axis=1) - np.log(shares.clip(min=1e-9))
                evidence[n] = np.where(shares > 0, ratios, 0) / max(_SECONDS_PER_LOOK * fps, 1)
        durations = _durations(np.concatenate([belief.segments for belief in beliefs]), phase_count)
        for n in clicked:
            beliefs[n] = belief = _weigh(videos[n].known, evidence[n], durations)
            examples[n] = np.where(
                belief.chances.max(axis=1) >= _SURE, belief.chances.argmax(axis=1), UNLABELLED
            )
    return [
        belief.chances.argmax(axis=1) if video.has_timestamps else video.known
        for video, belief in zip(videos, beliefs, strict=True)
    ]


def _near_timestamps(known: np.ndarray) -> np.ndarray:
    """Each known phase, a little way to either side."""
    given, near = np.flatnonzero(known != UNLABELLED), known.copy()
    gaps = np.diff([-1, *given, len(known)])
    for at, reach in zip(given, (_NEAR * np.minimum(gaps[:-1], gaps[1:])).astype(int), strict=True):
        near[at - reach : at + reach + 1] = known[at]
    return near


def _sampled(videos: Sequence[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    """The signals and phase ids of some of the samples that have a phase."""
    given = [np.flatnonzero(ids != UNLABELLED) for _, ids in videos]
    step = 1 + sum(map(len, given)) // _MOST_SAMPLES
    chosen = [(x[rows[::step]], ids[rows[::step]]) for (x, ids), rows in zip(videos, given, strict=True)]
    return np.concatenate([x for x, _ in chosen]), np.concatenate([ids for _, ids in chosen])


def _certain(known: np.ndarray, phase_count: int) -> _Belief:
    starts, ends, ids = Runs.of(known)
    logs = np.log(ends - starts)
    chances = (known[:, None] == np.arange(phase_count)).astype(np.float32)
    return _Belief(chances, np.stack([ids, logs, logs**2], axis=1)[ids != UNLABELLED])


def _weigh(known: np.ndarray, evidence: np.ndarray, durations: np.ndarray | None) -> _Belief:
    """Forward-backward over the chain of boundaries. `evidence` is (T, phases) log likelihoods."""
    length, given = len(known), np.flatnonzero(known != UNLABELLED)
    firsts, afters, phases = Runs.of(known[given])
    between = zip(given[afters[:-1] - 1] + 1, given[firsts[1:]], strict=True)
    places = [np.unique(np.linspace(*ends, _PLACES).round().astype(int)) for ends in between]
    places = [np.array([0]), *places, np.array([length])]
    totals = np.pad(evidence.cumsum(axis=0, dtype=np.float64), ((1, 0), (0, 0)))
    factors, logs = [], []
    for phase, starts, ends in zip(phases, places, places[1:], strict=False):
        logs.append(log_length := np.log(ends - starts[:, None]))
        # A click falls on any one sample of a long segment more seldom than on one of a short segment.
        score = totals[ends, phase] - totals[starts, phase, None] - log_length
        if durations is not None:
            mean, spread = durations[phase]
            score -= log_length + 0.5 * ((log_length - mean) / spread) ** 2
        factors.append(np.exp((score - score.max()).clip(min=-150)))
    forward, backward = [np.ones(1)], [np.ones(1)]
    for ahead, behind in zip(factors, reversed(factors), strict=True):
        forward.append(_normalised(forward[-1] @ ahead))
        backward.append(_normalised(behind @ backward[-1]))
    backward.reverse()

    changes, segments = np.zeros((length + 1, evidence.shape[1])), []
    for n, phase in enumerate(phases):
        joint = _normalised(forward[n][:, None] * factors[n] * backward[n + 1])
        changes[places[n], phase] += joint.sum(axis=1)
        changes[places[n + 1], phase] -= joint.sum(axis=0)
        segments.append((phase, (joint * logs[n]).sum(), (joint * logs[n] ** 2).sum()))
    return _Belief(changes[:-1].cumsum(axis=0).clip(0, 1).astype(np.float32), np.array(segments))


def _normalised(weights: np.ndarray) -> np.ndarray:
    return np.divide(weights, weights.sum())


def _durations(segments: np.ndarray, phase_count: int) -> np.ndarray:
    """(phases, 2): the mean and the spread of the log of a segment's length."""
    phases = segments[:, 0].astype(int)
    counts, sums, squares = (np.bincount(phases, w, phase_count) for w in (None, *segments.T[1:]))
    means = sums / counts.clip(min=1)
    variances = (squares - counts * means**2 + _USUAL_WEIGHT * _USUAL_LOG_SPREAD**2) / (
        counts + _USUAL_WEIGHT
    )
    return np.stack([means, np.sqrt(variances)], axis=1)


def _fit_classifier(
    x: np.ndarray, chances: np.ndarray, weights: np.ndarray, penalties: np.ndarray
) -> np.ndarray:
    """Logistic regression, from `weights` on: Böhning's bound, with Nesterov's momentum."""
    decay = penalties.astype(np.float32)[:, None]
    inverse = np.linalg.inv(0.5 * x.T @ x / len(x) + np.diag(penalties)).astype(np.float32)
    ahead = weights
    for step in range(_STEPS):
        gradient = x.T @ (softmax(x @ ahead, axis=1) - chances) / len(x) + decay * ahead
        weights, before = ahead - inverse @ gradient, weights
        ahead = weights + step / (step + 3) * (weights - before)
    return weights

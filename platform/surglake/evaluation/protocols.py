"""What each protocol counts as right, in one video."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from surglake.run_lengths import Runs
from surglake.timeline import UNLABELLED
from surglake_schemas.errors import UsageError
from surglake_schemas.procedures import CHOLEC80_PHASES

PHASE_METRICS = ("precision", "recall", "jaccard", "f1")
RELAXED_WINDOW_S = 10

Judgement = tuple[float, np.ndarray]
"""Accuracy, and `PHASE_METRICS` by phase: shape (4, phases), NaN where the protocol leaves a value out."""


@dataclass(frozen=True)
class Protocol:
    judge: Callable[[np.ndarray, np.ndarray, Sequence[str], float], Judgement]
    """Takes truth and prediction (labelled samples only), the phase names and the rate."""
    phases_last: bool = True
    """Average each phase over videos and then the phases; otherwise average the videos' own means."""
    caveat: str | None = None
    fits: Callable[[Sequence[str]], bool] = lambda phases: True
    needs: str = ""
    """What `fits` asks of the phases."""


def confusion_matrix(truth: np.ndarray, predicted: np.ndarray, size: int) -> np.ndarray:
    """Counts with truth in rows and prediction in columns. A sample with no answer is in no cell."""
    cells = (truth.astype(np.int64) * size + predicted)[predicted != UNLABELLED]
    return np.bincount(cells, minlength=size * size).reshape(size, size)


def ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """0/0 is NaN, without a warning."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.true_divide(numerator, denominator)


def _tecno(truth: np.ndarray, predicted: np.ndarray, phases: Sequence[str], fps: float) -> Judgement:
    counts = confusion_matrix(truth, predicted, len(phases))
    hits, true, claimed = counts.diagonal(), np.bincount(truth, minlength=len(phases)), counts.sum(0)
    denominators = np.stack([claimed, true, true + claimed - hits, (true + claimed) / 2])
    return hits.sum() / len(truth), ratio(hits, denominators)


def _strict(truth: np.ndarray, predicted: np.ndarray, phases: Sequence[str], fps: float) -> Judgement:
    accuracy, by_phase = _tecno(truth, predicted, phases, fps)
    by_phase[:, np.bincount(truth, minlength=len(phases)) == 0] = np.nan
    return accuracy, by_phase


def _cholec80_relaxed(
    truth: np.ndarray, predicted: np.ndarray, phases: Sequence[str], fps: float
) -> Judgement:
    numbers = np.array([CHOLEC80_PHASES.index(name) + 1 for name in phases])
    errors = np.where(predicted == UNLABELLED, np.inf, numbers[predicted] - numbers[truth])
    for start, end, number in zip(*Runs.of(numbers[truth]), strict=True):
        window = min(max(round(RELAXED_WINDOW_S * fps), 1), end - start)
        head, tail = errors[start : start + window], errors[end - window : end]
        head[np.isin(head, (-1, -2) if number >= 6 else (-1,))] = 0
        # The original script's fault, kept: the mask made from a segment's tail is applied to its head.
        head[np.isin(tail, (1, 2) if number >= 4 else (1,))] = 0
    right = errors == 0
    counts = confusion_matrix(truth, predicted, len(phases))
    forgiven = confusion_matrix(truth[right], predicted[right], len(phases))
    hits = forgiven.sum(0) + forgiven.sum(1) - forgiven.diagonal()
    true, claimed = np.bincount(truth, minlength=len(phases)), counts.sum(0)
    precision, recall, jaccard = np.minimum(
        ratio(hits, np.stack([claimed, true, true + claimed - counts.diagonal()])), 1
    )
    f1 = np.nan_to_num(ratio(2 * precision * recall, precision + recall))
    return right.mean(), np.where(true > 0, np.stack([precision, recall, jaccard, f1]), np.nan)


def _cataracts2020(truth: np.ndarray, predicted: np.ndarray, phases: Sequence[str], fps: float) -> Judgement:
    idle = [name.casefold() for name in phases].index("idle")
    runs = Runs.of(truth)
    before = np.repeat(np.r_[idle, runs.ids[:-1]], runs.ends - runs.starts)
    after = np.repeat(np.r_[runs.ids[1:], idle], runs.ends - runs.starts)
    forgiven = (truth == idle) & ((predicted == before) | (predicted == after))
    accuracy, by_phase = _strict(truth, np.where(forgiven, idle, predicted), phases, fps)
    by_phase[:, idle] = np.nan
    return accuracy, by_phase


PROTOCOLS = {
    "strict": Protocol(_strict),
    "tecno": Protocol(_tecno),
    "cholec80-relaxed": Protocol(
        _cholec80_relaxed,
        caveat="Relaxed boundaries, with the original script's fault: not comparable with strict scores.",
        fits=lambda phases: set(phases) <= set(CHOLEC80_PHASES),
        needs="Cholec80's seven phases",
    ),
    "cataracts2020": Protocol(
        _cataracts2020,
        phases_last=False,
        fits=lambda phases: "idle" in map(str.casefold, phases),
        needs="a phase named Idle",
    ),
}


def find_protocol(name: str, phases: Sequence[str]) -> Protocol:
    if name not in PROTOCOLS:
        raise UsageError(f"There is no protocol {name!r} (protocols: {', '.join(PROTOCOLS)})")
    if not PROTOCOLS[name].fits(phases):
        raise UsageError(
            f"Protocol {name} needs {PROTOCOLS[name].needs}, not {', '.join(phases)}: use strict"
        )
    return PROTOCOLS[name]

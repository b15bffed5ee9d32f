"""Scores that treat a timeline as segments, not as separate frames."""

import numpy as np

from surglake.run_lengths import Runs

OVERLAPS = (10, 25, 50)
"""The IoU thresholds of F1@k, in per cent."""


def edit_score(truth: Runs, predicted: Runs) -> float:
    """One minus the Levenshtein distance between the two orders of phases, over the longer one's length."""
    short, long = sorted((truth.ids, predicted.ids), key=len)
    columns = np.arange(len(long) + 1)
    row = columns
    for index, phase in enumerate(short, 1):
        row = np.r_[index, np.minimum(row[1:] + 1, row[:-1] + (long != phase))]
        row = np.minimum.accumulate(row - columns) + columns
    return 1 - float(row[-1]) / len(long)


def _agreements(truth: Runs, predicted: Runs) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each stretch on which the two agree, in time order: the true run, the predicted run, the length."""
    cuts = np.union1d(truth.starts, predicted.starts)
    true_run = np.searchsorted(truth.starts, cuts, "right") - 1
    predicted_run = np.searchsorted(predicted.starts, cuts, "right") - 1
    agree = truth.ids[true_run] == predicted.ids[predicted_run]
    return true_run[agree], predicted_run[agree], np.diff(cuts, append=truth.ends[-1])[agree]


def overlap_hits(truth: Runs, predicted: Runs) -> np.ndarray:
    """For each of `OVERLAPS`, how many true segments are some predicted segment's best match at that IoU."""
    true_run, predicted_run, shared = _agreements(truth, predicted)
    union = (
        (truth.ends - truth.starts)[true_run] + (predicted.ends - predicted.starts)[predicted_run] - shared
    )
    best_first = np.lexsort((-shared / union, predicted_run))
    best = best_first[np.unique(predicted_run[best_first], return_index=True)[1]]
    return np.array([len(np.unique(true_run[best][100 * shared[best] >= k * union[best]])) for k in OVERLAPS])


def change_delays(truth: Runs, predicted: Runs, times_s: np.ndarray) -> np.ndarray:
    """Seconds from each true phase change to the switch that announces it; negative if that came early.

    A change is announced by the first unused switch into its phase whose segment overlaps the new true
    segment. Changes with no such switch are left out: they were missed. All other switches are false.
    """
    delays_s = []
    # Starting at 0 skips each side's first run, which is no change.
    last_true = last_predicted = 0
    for true_run, predicted_run, _ in zip(*_agreements(truth, predicted), strict=True):
        if true_run > last_true and predicted_run > last_predicted:
            last_true, last_predicted = true_run, predicted_run
            delays_s.append(times_s[predicted.starts[predicted_run]] - times_s[truth.starts[true_run]])
    return np.array(delays_s, np.float64)

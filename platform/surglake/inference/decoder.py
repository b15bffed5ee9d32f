"""From wavering probabilities to a steady phase.

Online, each rival phase gathers evidence against the one shown (a CUSUM of log-odds), and takes over once it
has more than that switch costs. Strong evidence for a usual change passes at once; a flicker never does.
Offline, the same costs give the best path through the whole video. With zero costs both are the argmax.
"""

import numpy as np

UNDECIDED = -1


def hold_step(logits: np.ndarray, costs: np.ndarray, shown: np.ndarray, evidence: np.ndarray) -> None:
    """One sample of N sequences: `logits` and `evidence` are (N, phases), `costs` is (N, phases, phases).

    Updates `shown` (N,), which starts as UNDECIDED, and `evidence`, which starts as zeros.
    """
    rows = np.arange(len(shown))
    np.copyto(shown, logits.argmax(axis=1), where=shown == UNDECIDED)
    np.maximum(evidence + logits - logits[rows, shown, None], 0, out=evidence)
    margins = evidence - costs[rows, shown]
    rivals = margins.argmax(axis=1)
    switching = margins[rows, rivals] > 0
    shown[switching], evidence[switching] = rivals[switching], 0


def decode(logits: np.ndarray, costs: np.ndarray, offline: bool) -> np.ndarray:
    """A video's (T, phases) logits under each of N cost matrices, as (N, T) phase ids."""
    count, phase_count = costs.shape[:2]
    paths = np.empty((len(logits), count), np.int64)
    if not costs.any():
        paths[:] = logits.argmax(axis=1)[:, None]
    elif offline:
        best = np.zeros((count, phase_count))
        came_from = np.empty((len(logits), count, phase_count), np.int16)
        for time, row in enumerate(logits):
            routes = best[:, :, None] - costs
            came_from[time], best = routes.argmax(axis=1), routes.max(axis=1) + row
        phases = best.argmax(axis=1)
        for time in reversed(range(len(logits))):
            paths[time], phases = phases, came_from[time, np.arange(count), phases]
    else:
        shown, evidence = np.full(count, UNDECIDED), np.zeros((count, phase_count), np.float32)
        for time, rows in enumerate(np.broadcast_to(logits[:, None], (len(logits), count, phase_count))):
            hold_step(rows, costs, shown, evidence)
            paths[time] = shown
    return paths.T

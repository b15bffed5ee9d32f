"""From wavering probabilities to a steady phase.

Online, each rival phase gathers evidence against the one shown (a CUSUM of log-odds), and takes over once it
has more than that switch costs. Strong evidence for a usual change passes at once; a flicker never does.
Going back to a phase costs a penalty for each time it has been shown, which ends a to and fro between two.
Offline, the switch costs give the best path through the whole video. With zero costs both are the argmax.
"""

from typing import NamedTuple

import numpy as np

_UNDECIDED = -1
_MOST_RETURNS = 4
"""However long a stream runs, it can still change phase."""


class Penalties(NamedTuple):
    """Of N decoders, in nats of evidence."""

    switches: np.ndarray
    """(N, phases, phases): to leave the row's phase for the column's."""
    returns: np.ndarray
    """(N, phases)"""


class DecoderState(NamedTuple):
    """What N online decoders remember."""

    shown: np.ndarray
    """(N,) phase ids."""
    evidence: np.ndarray
    """(N, phases)"""
    visits: np.ndarray
    """(N, phases): how often each has been shown."""

    @classmethod
    def start(cls, count: int, phase_count: int) -> "DecoderState":
        return cls(np.full(count, _UNDECIDED), *np.zeros((2, count, phase_count), np.float32))


def hold_step(logits: np.ndarray, penalties: Penalties, held: DecoderState) -> None:
    """One sample of N sequences, as (N, phases) logits. Updates `held`."""
    shown, evidence, visits = held
    rows = np.arange(len(shown))
    if (starting := shown == _UNDECIDED).any():
        shown[starting] = logits[starting].argmax(axis=1)
        visits[starting, shown[starting]] = 1
    np.maximum(evidence + logits - logits[rows, shown, None], 0, out=evidence)
    margins = evidence - penalties.switches[rows, shown] - penalties.returns * visits
    if (switching := margins.max(axis=1) > 0).any():
        rivals = margins[switching].argmax(axis=1)
        shown[switching], evidence[switching] = rivals, 0
        visits[switching, rivals] = np.minimum(visits[switching, rivals] + 1, _MOST_RETURNS)


def decode(logits: np.ndarray, penalties: Penalties, offline: bool) -> np.ndarray:
    """A video's (T, phases) logits under each of N decoders, as (N, T) phase ids."""
    count, phase_count = penalties.returns.shape
    paths = np.empty((len(logits), count), np.int64)
    if not (penalties.switches.any() or penalties.returns.any()):
        paths[:] = logits.argmax(axis=1)[:, None]
    elif offline:
        best = np.zeros((count, phase_count))
        came_from = np.empty((len(logits), count, phase_count), np.int16)
        for time, row in enumerate(logits):
            routes = best[:, :, None] - penalties.switches
            came_from[time], best = routes.argmax(axis=1), routes.max(axis=1) + row
        phases = best.argmax(axis=1)
        for time in reversed(range(len(logits))):
            paths[time], phases = phases, came_from[time, np.arange(count), phases]
    else:
        held = DecoderState.start(count, phase_count)
        for time, rows in enumerate(np.broadcast_to(logits[:, None], (len(logits), count, phase_count))):
            hold_step(rows, penalties, held)
            paths[time] = held.shown
    return paths.T

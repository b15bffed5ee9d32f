"""From wavering probabilities to a steady phase.

Online, each rival phase gathers evidence against the one shown (a CUSUM of log-odds), and takes over once it
has more than that switch costs. Strong evidence for a usual change passes at once; a flicker never does.
Going back to a phase costs a penalty for each time it has been shown, which ends a to and fro between two.
Offline, the switch costs give the best path through the whole video. With zero costs both are the argmax.
"""

from collections.abc import Mapping
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from surglake.timeline import UNLABELLED

_MOST_RETURNS = 4
"""However long a stream runs, it can still change phase."""
_HIGHEST_COST_AFTER_A_GAP = 20
"""In nats x seconds. Phases may have gone by unseen, which calls for a change that no label has shown."""

Array = Any
"""NumPy's, which is quicker on a few numbers, or torch's, which exports to ONNX."""


class Penalties(NamedTuple):
    """Of N decoders, or of one for all, in nats of evidence."""

    switches: Array
    """(N, phases, phases): to leave the row's phase for the column's."""
    returns: Array
    """(N, phases)"""

    def after_a_gap(self, fps: float) -> "Penalties":
        return Penalties(self.switches.clip(max=_HIGHEST_COST_AFTER_A_GAP * fps), self.returns)


class DecoderState(NamedTuple):
    """What N online decoders remember."""

    shown: Array
    """(N,) phase ids; UNLABELLED before the first sample."""
    evidence: Array
    """(N, phases)"""
    visits: Array
    """(N, phases): how often each has been shown."""

    @classmethod
    def start(cls, count: int, phase_count: int) -> "DecoderState":
        return cls(np.full(count, UNLABELLED), *np.zeros((2, count, phase_count), np.float32))


def hold_step(logits: Array, penalties: Penalties, held: DecoderState, xp: ModuleType = np) -> DecoderState:
    """One sample of N sequences, as (N, phases) logits. `xp` is the arrays' library: numpy or torch."""
    rows, phases, before = xp.arange(logits.shape[0]), xp.arange(logits.shape[1]), held.shown.clip(min=0)
    evidence = (held.evidence + logits - logits[rows, before][:, None]).clip(min=0)
    switches = penalties.switches[rows % len(penalties.switches), before]
    margins = evidence - switches - penalties.returns * held.visits
    rivals, afresh = margins.argmax(1), held.shown == UNLABELLED
    switching = margins[rows, rivals] > 0
    shown = xp.where(afresh, logits.argmax(1), xp.where(switching, rivals, held.shown))
    entered = (phases == shown[:, None]) & (shown != held.shown)[:, None] & (held.visits < _MOST_RETURNS)
    return DecoderState(shown, evidence * ~(afresh | switching)[:, None], held.visits + entered)


def decode(
    logits: np.ndarray, penalties: Penalties, offline: bool, later: Mapping[int, Penalties] | None = None
) -> np.ndarray:
    """A video's (T, phases) logits under each of N decoders, as (N, T) phase ids.

    Online, the `later` penalties take over from their samples on.
    """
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
            penalties = later.get(time, penalties) if later else penalties
            held = hold_step(rows, penalties, held)
            paths[time] = held.shown
    return paths.T

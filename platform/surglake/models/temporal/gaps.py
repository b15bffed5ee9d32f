"""Tells a temporal network that time has passed unseen."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from surglake.models.protocols import State
from surglake.models.temporal.context import SignalHistory

SHORTEST_GAP_S = 180
"""Less than this is taken for a pause, such as to clean the scope, and changes no answer."""
LONGEST_GAP_S = 480
"""The longest in training. A longer one counts as this long."""
_PREFIX = "gaps/"
_LAST_S = "last_seen_s"


def with_times(vectors: Tensor, times_s: Tensor) -> Tensor:
    """The input of `Gaps`."""
    return torch.cat([vectors, times_s[:, None].to(vectors)], dim=1)


def gap_ends(times_s: np.ndarray) -> list[int]:
    """The first sample after each gap."""
    return [int(index) + 1 for index in np.flatnonzero(np.diff(times_s) >= SHORTEST_GAP_S)]


def has_met_gap(ensemble_state: State) -> Tensor:
    """For each stream."""
    return ensemble_state[f"0/{_PREFIX}totals"][:, 0] > 0


class Gaps(nn.Module):
    """Goes around another context, and puts before its output the history of one more signal: a gap."""

    def __init__(self, inner: Any) -> None:
        super().__init__()
        self.inner = inner
        self.history = SignalHistory(1, offline=False)
        self.out_width = 3 + self.inner.out_width

    def forward(self, x: Tensor) -> Tensor:
        times_s = x[:, -1:]
        gaps = self.history(_signal(times_s.diff(dim=0, prepend=times_s[:1])))
        return torch.cat([_without_clock(gaps), self.inner(x[:, :-1])], dim=1)

    def initial_state(self) -> State:
        """The time before the first sample is no gap."""
        own = self.history.initial_state() | {_LAST_S: torch.full((1,), torch.inf)}
        return {**self.inner.initial_state(), **{_PREFIX + name: value for name, value in own.items()}}

    def step(self, x: Tensor, state: State) -> tuple[Tensor, State]:
        own = {name.removeprefix(_PREFIX): value for name, value in state.items() if name.startswith(_PREFIX)}
        gaps, own = self.history.step(_signal(x[:, -1:] - own[_LAST_S]), own)
        described, after = self.inner.step(x[:, :-1], state)
        after |= {_PREFIX + name: value for name, value in (own | {_LAST_S: x[:, -1:]}).items()}
        return torch.cat([_without_clock(gaps), described], dim=1), after


def _without_clock(history: Tensor) -> Tensor:
    """What is left is all zeros until there has been a gap."""
    return torch.cat([history[:, :2], history[:, 3:]], dim=1)


def _signal(waits_s: Tensor) -> Tensor:
    return torch.where(waits_s >= SHORTEST_GAP_S, waits_s.clamp(max=LONGEST_GAP_S) / SHORTEST_GAP_S, 0)

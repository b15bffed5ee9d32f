"""Tells the surgery that a model learnt from anything else, by the vectors that its temporal network reads.

It keeps their mean and their main directions of variation, pooled over the training videos, and no frame.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from surglake.models.protocols import State

SURGERY, UNFAMILIAR, OUT_OF_BODY, NO_SIGNAL = range(4)
"""Its verdicts, in the order of `surglake_schemas.footage`, which a network may not import."""
VOTES = "footage/votes"
"""What it remembers of a stream: for the last seen samples, 1 if strange and -2 if not; else 0."""
_MOST_AXES = 128
_WINDOW_S = 60
_WINDOW_SAMPLES = 16, 600
"""The least and the most, whatever the rate."""


class FootageJudge(nn.Module):
    """One sample that is very far from the training data is `out_of_body`.

    Another procedure is no further than a trocar or a specimen bag, but it stays there: `unfamiliar` means
    that over two thirds of the last minute were strange.
    """

    mean: Tensor
    axes: Tensor
    """(width, axes): orthogonal, and each the shorter the less that surgery varies along it."""
    strange_from: Tensor
    out_of_body_from: Tensor
    marked_direction: Tensor
    """Towards the samples that labels mark as out of body. Zero if there were none."""
    marked_from: Tensor

    def __init__(self, columns: range, fps: float) -> None:
        """It reads these `columns` of each vector. Until it is fitted, all that has a signal is surgery."""
        super().__init__()
        self.columns, width = columns, len(columns)
        self.window = min(max(round(_WINDOW_S * fps), _WINDOW_SAMPLES[0]), _WINDOW_SAMPLES[1])
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("axes", torch.zeros(width, min(width, _MOST_AXES)))
        self.register_buffer("marked_direction", torch.zeros(width))
        for name in ("strange_from", "out_of_body_from", "marked_from"):
            self.register_buffer(name, torch.tensor(torch.inf))

    def directions(self, x: Tensor) -> Tensor:
        """Of unit length, since networks answer what they do not know with shorter vectors."""
        return F.normalize(x[:, self.columns.start : self.columns.stop], dim=1)

    def measure(self, directions: Tensor) -> tuple[Tensor, Tensor]:
        """(B,) each: the squared Mahalanobis distance, up to a factor; and the likeness to marked samples."""
        offsets = directions - self.mean
        distances = offsets.square().sum(dim=1) - (offsets @ self.axes).square().sum(dim=1)
        return distances, offsets @ self.marked_direction

    def forward(self, x: Tensor, has_signal: Tensor, state: State) -> tuple[Tensor, State]:
        """The next (T, width) vectors and (T,) flags of one video, to (T,) verdicts."""
        footage, votes = self._alone(x, has_signal)
        seen = footage == SURGERY
        votes = torch.cat([state[VOTES], votes[seen]])
        totals = votes.cumsum(dim=0)
        footage[seen] = torch.where(totals[self.window :] > totals[: -self.window], UNFAMILIAR, SURGERY)
        return footage, {VOTES: votes[-self.window :]}

    def initial_state(self) -> State:
        return {VOTES: torch.zeros(self.window)}

    def step(self, x: Tensor, has_signal: Tensor, state: State) -> tuple[Tensor, State]:
        """The next sample of each of B streams."""
        footage, votes = self._alone(x, has_signal)
        seen = footage == SURGERY
        recent = torch.where(seen[:, None], torch.cat([state[VOTES][:, 1:], votes[:, None]], 1), state[VOTES])
        return torch.where(seen & (recent.sum(dim=1) > 0), UNFAMILIAR, footage), {VOTES: recent}

    def _alone(self, x: Tensor, has_signal: Tensor) -> tuple[Tensor, Tensor]:
        """What each sample is by itself, and its vote."""
        distances, likeness = self.measure(self.directions(x))
        is_outside = (distances > self.out_of_body_from) | (likeness > self.marked_from)
        footage = torch.where(has_signal, torch.where(is_outside, OUT_OF_BODY, SURGERY), NO_SIGNAL)
        return footage, torch.where(distances > self.strange_from, 1.0, -2.0)


class SignalOnly(nn.Module):
    """Stands in for the judge of a model that has none: all that has a signal is surgery."""

    def forward(self, x: Tensor, has_signal: Tensor, state: State) -> tuple[Tensor, State]:
        return torch.where(has_signal, SURGERY, NO_SIGNAL), {}

    step = forward

    def initial_state(self) -> State:
        return {}

"""The time left in an operation, from the phase that is shown and two clocks.

It reads the decoder's steady phase, not the probabilities, so it moves smoothly until the phase changes.
"""

import torch
from torch import Tensor, nn

from surglake.models.protocols import State

TERMS = 5


class RemainingTime(nn.Module):
    unit_s: Tensor
    """A thirtieth of the usual operation, so that one set of terms suits any procedure."""
    longest_s: Tensor
    """(phases, 2): the most that the clocks showed in training. The curves stay level beyond that."""
    weights: Tensor
    """(phases, TERMS): each phase's curve, for log(1 + units left)."""
    margins: Tensor
    """(3,): added to that for the estimate, and for the two ends of its interval."""

    def __init__(self, phase_count: int, fps: float) -> None:
        super().__init__()
        self.phase_count, self.fps = phase_count, fps
        self.register_buffer("unit_s", torch.ones(()))
        self.register_buffer("longest_s", torch.zeros(phase_count, 2))
        self.register_buffer("weights", torch.zeros(phase_count, TERMS))
        self.register_buffer("margins", torch.zeros(3))

    def forward(self, phase_ids: Tensor, times_s: Tensor) -> Tensor:
        """A video's samples of surgery, to (T, 3) seconds: the estimate, its low end and its high end."""
        return self._estimate(phase_ids, self.clocks(phase_ids, times_s))

    def initial_state(self) -> State:
        return {
            "began_s": torch.tensor(torch.inf, dtype=torch.float64),
            "phase_samples": torch.zeros(self.phase_count),
            "remaining_s": torch.full((3,), torch.nan),
        }

    def step(self, phase_ids: Tensor, times_s: Tensor, state: State) -> State:
        """The next sample of several streams. The answer is the new state's `remaining_s`."""
        began_s = torch.minimum(state["began_s"], times_s)
        samples = state["phase_samples"] + self._is_in(phase_ids)
        remaining_s = self._estimate(phase_ids, self._clocks(phase_ids, times_s - began_s, samples))
        return {"began_s": began_s, "phase_samples": samples, "remaining_s": remaining_s}

    def clocks(self, phase_ids: Tensor, times_s: Tensor) -> Tensor:
        """(T, 2) seconds of a video: since the operation began, and spent in the sample's phase."""
        return self._clocks(phase_ids, times_s - times_s[:1], self._is_in(phase_ids).cumsum(dim=0))

    def terms(self, phase_ids: Tensor, clocks_s: Tensor) -> Tensor:
        """Logarithms suit phases whose length varies widely, and straight lines those that run to time."""
        units = torch.minimum(clocks_s, self.longest_s[phase_ids]) / self.unit_s
        return torch.cat([torch.ones_like(units[:, :1]), units.log1p(), units / 15], dim=1)

    def _is_in(self, phase_ids: Tensor) -> Tensor:
        return (phase_ids[:, None] == torch.arange(self.phase_count, device=phase_ids.device)).float()

    def _clocks(self, phase_ids: Tensor, elapsed_s: Tensor, phase_samples: Tensor) -> Tensor:
        in_phase_s = phase_samples.gather(1, phase_ids[:, None]) / self.fps
        return torch.cat([elapsed_s[:, None].float(), in_phase_s], dim=1)

    def _estimate(self, phase_ids: Tensor, clocks_s: Tensor) -> Tensor:
        logs = (self.terms(phase_ids, clocks_s) * self.weights[phase_ids]).sum(dim=1, keepdim=True)
        return ((logs + self.margins).exp() - 1).clamp(min=0) * self.unit_s

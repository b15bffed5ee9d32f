"""A hidden Markov model of the phases, which votes beside a temporal network.

From a few surgeries, a network learns little of the order of phases. This is told it.
"""

import torch
from torch import Tensor, nn

from surglake.models.protocols import State

_FLOOR = 1e-3
"""Added to each belief, so that a network that is sure can overrule a filter that is sure."""


class OrderFilter(nn.Module):
    """Reads the last `width` numbers of each sample, and gives the logarithm of its belief in each phase."""

    weight: Tensor
    bias: Tensor
    transitions: Tensor
    """(phases, phases): the chance that a sample of the row's phase is followed by one of the column's."""
    first: Tensor
    """(phases,): the belief before the first sample."""

    def __init__(self, width: int, phase_count: int) -> None:
        super().__init__()
        self.register_buffer("weight", torch.zeros(width, phase_count))
        self.register_buffer("bias", torch.zeros(phase_count))
        self.register_buffer("transitions", torch.full((phase_count, phase_count), 1 / phase_count))
        self.register_buffer("first", torch.full((phase_count,), 1 / phase_count))

    def forward(self, x: Tensor) -> Tensor:
        """(T, phases). The running product of the samples' matrices takes log T passes, by doubling."""
        products, reach = self.transitions * self._likelihoods(x)[:, None], 1
        while reach < len(x):
            products = torch.cat([products[:reach], products[:-reach] @ products[reach:]])
            products, reach = products / products.sum(dim=(1, 2), keepdim=True), 2 * reach
        return (_normalised(self.first @ products) + _FLOOR).log()

    def initial_state(self) -> State:
        return {"belief": self.first.clone()}

    def step(self, x: Tensor, state: State) -> tuple[Tensor, State]:
        belief = _normalised(state["belief"] @ self.transitions * self._likelihoods(x))
        return (belief + _FLOOR).log(), {"belief": belief}

    def _likelihoods(self, x: Tensor) -> Tensor:
        return (x[:, -len(self.weight) :] @ self.weight + self.bias).softmax(dim=1)


def _normalised(chances: Tensor) -> Tensor:
    return chances / chances.sum(dim=1, keepdim=True)

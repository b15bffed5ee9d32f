"""The papers' recurrent baselines, with the TCN's interface."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

State = dict[str, Tensor]


class Recurrent(nn.Module):
    def __init__(
        self,
        width: int,
        phase_count: int,
        cell: str,
        hidden: int,
        layers: int,
        dropout: float,
        offline: bool = False,
    ) -> None:
        super().__init__()
        self.memories = ("hidden", "cell") if cell == "lstm" else ("hidden",)
        self.recurrent = (nn.LSTM if cell == "lstm" else nn.GRU)(width, hidden, layers, bidirectional=offline)
        self.head = nn.Sequential(nn.Dropout(dropout), nn.Linear(hidden * (1 + offline), phase_count))

    def forward(self, x: Tensor) -> Tensor:
        """(T, width) to (1, T, phases) logits."""
        logits: Tensor = self.head(self.recurrent(x)[0])
        return logits[None]

    def initial_state(self) -> State:
        return {
            name: torch.zeros(self.recurrent.num_layers, self.recurrent.hidden_size) for name in self.memories
        }

    def step(self, states: Sequence[State], x: Tensor) -> Tensor:
        """The next sample of each of B streams: (B, width) to (B, phases) logits. Updates `states`."""
        before = tuple(torch.stack([state[name] for state in states], dim=1) for name in self.memories)
        output, after = self.recurrent(x[None], before if len(before) == 2 else before[0])
        for name, memory in zip(self.memories, after if len(before) == 2 else [after], strict=True):
            for index, state in enumerate(states):
                state[name].copy_(memory[:, index])
        logits: Tensor = self.head(output[0])
        return logits

"""The papers' recurrent baselines, as temporal networks."""

import torch
from torch import Tensor, nn

from surglake.models.protocols import State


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

    def step(self, x: Tensor, state: State) -> tuple[Tensor, State]:
        before = tuple(state[name].transpose(0, 1).contiguous() for name in self.memories)
        output, after = self.recurrent(x[None], before if len(before) == 2 else before[0])
        memories = zip(self.memories, after if len(before) == 2 else [after], strict=True)
        return self.head(output[0]), {name: memory.transpose(0, 1) for name, memory in memories}

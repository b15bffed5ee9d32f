"""TeCNO's multi-stage temporal convolutional network (Czempiel et al., 2020).

Time runs along rows, so a dilated convolution is one matrix product over three shifted views.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from surglake.models.protocols import State


class Stage(nn.Module):
    def __init__(self, width: int, phase_count: int, layers: int, maps: int, dropout: float) -> None:
        super().__init__()
        self.dropout = dropout
        self.enter = nn.Linear(width, maps)
        self.dilated = nn.ModuleList(nn.Linear(3 * maps, maps) for _ in range(layers))
        self.mixing = nn.ModuleList(nn.Linear(maps, maps) for _ in range(layers))
        self.leave = nn.Linear(maps, phase_count)

    def forward(self, x: Tensor, offline: bool) -> Tensor:
        x, length = self.enter(x), len(x)
        for layer in range(len(self.dilated)):
            gap = 2**layer
            padded = F.pad(x, (0, 0, gap, gap) if offline else (0, 0, 2 * gap, 0))
            x = self._residual(layer, x, [padded[tap * gap : tap * gap + length] for tap in range(3)])
        logits: Tensor = self.leave(x)
        return logits

    def step(self, x: Tensor, past: Tensor) -> tuple[Tensor, Tensor]:
        """`past` is (B, layers, 2, maps): each layer's input 2 and 1 gaps ago. Also returns the newest."""
        x, inputs = self.enter(x), []
        for layer in range(len(self.dilated)):
            inputs.append(x)
            x = self._residual(layer, x, [past[:, layer, 0], past[:, layer, 1], x])
        return self.leave(x), torch.stack(inputs, dim=1)

    def _residual(self, layer: int, x: Tensor, taps: list[Tensor]) -> Tensor:
        change = self.mixing[layer](self.dilated[layer](torch.cat(taps, dim=1)).relu_())
        if not (self.training and self.dropout):
            return x + change
        # Thresholded uniform noise costs a third of `F.dropout` on a CPU.
        return torch.addcmul(
            x, change, torch.rand_like(change).ge_(self.dropout), value=1 / (1 - self.dropout)
        )


class Tcn(nn.Module):
    """Causal unless `offline`. One stage sees 2 ** (layers + 1) - 1 samples."""

    def __init__(
        self,
        width: int,
        phase_count: int,
        stages: int = 2,
        layers: int = 8,
        maps: int = 32,
        dropout: float = 0.5,
        offline: bool = False,
    ) -> None:
        super().__init__()
        self.layers, self.maps, self.offline = layers, maps, offline
        widths = [width, *[phase_count] * (stages - 1)]
        self.stages = nn.ModuleList(Stage(each, phase_count, layers, maps, dropout) for each in widths)

    def forward(self, x: Tensor) -> Tensor:
        """(T, width) to (stages, T, phases) logits."""
        outputs = []
        for stage in self.stages:
            outputs.append(stage(x, self.offline))
            x = outputs[-1].softmax(dim=1)
        return torch.stack(outputs)

    def initial_state(self) -> State:
        """A ring buffer for each layer, end to end: layer l keeps its last 2 * 2 ** l inputs."""
        rings = torch.zeros(len(self.stages), 2 ** (self.layers + 1) - 2, self.maps)
        return {"rings": rings, "steps": torch.zeros((), dtype=torch.int64)}

    def step(self, x: Tensor, state: State) -> tuple[Tensor, State]:
        gaps = 2 ** torch.arange(self.layers, device=x.device)[:, None]
        taps = gaps * torch.arange(2, device=x.device)
        slots = 2 * gaps - 2 + (state["steps"][:, None, None] + taps) % (2 * gaps)
        slots = slots[:, None, :, :, None].expand(-1, len(self.stages), -1, -1, self.maps)
        past = state["rings"].gather(2, slots.flatten(2, 3)).unflatten(2, (self.layers, 2))
        newest = []
        for index, stage in enumerate(self.stages):
            logits, inputs = stage.step(x, past[:, index])  # type: ignore[operator]
            newest.append(inputs)
            x = logits.softmax(dim=1)
        rings = state["rings"].scatter(2, slots[:, :, :, 0], torch.stack(newest, dim=1))
        return logits, {"rings": rings, "steps": state["steps"] + 1}

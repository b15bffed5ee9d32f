"""A causal transformer for surglake. Each layer attends to the last `window` samples."""

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from surglake.kinds import Kind, TemporalSettings

HEADS = 4


class TransformerSettings(TemporalSettings):
    hidden: int = Field(32, ge=HEADS, multiple_of=HEADS)
    layers: int = Field(2, ge=1)
    window: int = Field(128, ge=2, description="Samples that a layer sees, with the present one")


class Block(nn.Module):
    def __init__(self, settings: TransformerSettings) -> None:
        super().__init__()
        hidden, self.window = settings.hidden, settings.window
        self.project = nn.Sequential(nn.LayerNorm(hidden), nn.Linear(hidden, 3 * hidden))
        self.mix = nn.Sequential(nn.Linear(hidden, hidden), nn.Dropout(settings.dropout))
        self.mlp = nn.Sequential(
            nn.LayerNorm(hidden), nn.Linear(hidden, 2 * hidden), nn.GELU(), nn.Linear(2 * hidden, hidden)
        )

    def forward(self, x: Tensor, past: Tensor, seen: Tensor) -> tuple[Tensor, Tensor]:
        """`x` is (streams, samples, hidden), and `past` the keys and values of the window before it.

        A stream that has `seen` fewer samples than that has padding at the start of its `past`.
        """
        queries, new = self.project(x).tensor_split([x.shape[2]], dim=2)
        cache = torch.cat([past, new], dim=1)
        places = torch.arange(1 - self.window, x.shape[1], device=x.device)
        lags = places[self.window - 1 :, None] - places
        unseen = (lags < 0) | (lags >= self.window) | (places < -seen[:, None, None, None])
        # Each head prefers recent samples, at a rate of its own. So no stream outgrows a table of positions.
        slopes = 4.0 ** -torch.arange(1, HEADS + 1, device=x.device)[:, None, None]
        bias = torch.where(unseen, -torch.inf, -slopes * lags)
        heads = [part.unflatten(2, (HEADS, -1)).transpose(1, 2) for part in (queries, *cache.chunk(2, dim=2))]
        x = x + self.mix(F.scaled_dot_product_attention(*heads, bias).transpose(1, 2).flatten(2))
        return x + self.mlp(x), cache[:, 1 - self.window :]


class Transformer(nn.Module):
    def __init__(self, settings: TransformerSettings, width: int, phase_count: int) -> None:
        super().__init__()
        self.settings = settings
        self.enter = nn.Linear(width, settings.hidden)
        self.blocks = nn.ModuleList(Block(settings) for _ in range(settings.layers))
        self.leave = nn.Sequential(nn.LayerNorm(settings.hidden), nn.Linear(settings.hidden, phase_count))

    def forward(self, x: Tensor) -> Tensor:
        """A whole video goes a window at a time, so that its cost grows only with its length."""
        state = {name: value[None].to(x.device) for name, value in self.initial_state().items()}
        pieces = []
        for samples in x[None].split(self.settings.window, dim=1):
            logits, state = self._advance(samples, state)
            pieces.append(logits)
        return torch.cat(pieces, dim=1)

    def initial_state(self) -> dict[str, Tensor]:
        past = torch.zeros(self.settings.layers, self.settings.window - 1, 2 * self.settings.hidden)
        return {"past": past, "seen": torch.zeros((), dtype=torch.int64)}

    def step(self, x: Tensor, state: dict[str, Tensor]) -> tuple[Tensor, dict[str, Tensor]]:
        logits, state = self._advance(x[:, None], state)
        return logits[:, 0], state

    def _advance(self, x: Tensor, state: dict[str, Tensor]) -> tuple[Tensor, dict[str, Tensor]]:
        x, caches = self.enter(x), []
        for layer, block in enumerate(self.blocks):
            x, cache = block(x, state["past"][:, layer], state["seen"])
            caches.append(cache)
        return self.leave(x), {"past": torch.stack(caches, dim=1), "seen": state["seen"] + x.shape[1]}


KIND = Kind(
    task="temporal",
    settings=TransformerSettings,
    build=Transformer,
    presets={"tiny": {"layers": 1, "window": 32}},
    search_space={"layers": [1, 2, 3], "window": [64, 128, 256]},
)

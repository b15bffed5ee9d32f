"""What the surgery so far adds to each sample, in constant time and memory per sample.

Each maps (T, width) to (T, `out_width`), causally unless `offline`, and steps like a temporal network.
"""

import torch
from torch import Tensor, nn

from surglake.models.feature_layout import split_features
from surglake.models.protocols import State


class NoContext(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.out_width = width

    def forward(self, x: Tensor) -> Tensor:
        return x

    def initial_state(self) -> State:
        return {}

    def step(self, x: Tensor, state: State) -> tuple[Tensor, State]:
        return x, state


class SignalHistory(nn.Module):
    """For on/off signals such as tools: how long each has been on, how long ago, and the time elapsed."""

    _NEVER = 1e4
    """Samples since a signal that has not been seen."""

    def __init__(self, width: int, offline: bool) -> None:
        super().__init__()
        self.width, self.offline = width, offline
        self.out_width = (3 * width + 1) * (1 + offline)

    def forward(self, x: Tensor) -> Tensor:
        return (
            torch.cat([self._past(x), self._past(x.flip(0)).flip(0)], dim=1)
            if self.offline
            else self._past(x)
        )

    def initial_state(self) -> State:
        return {"totals": torch.zeros(self.width + 1), "idle": torch.full((self.width,), self._NEVER)}

    def step(self, x: Tensor, state: State) -> tuple[Tensor, State]:
        totals = state["totals"] + nn.functional.pad(x, (0, 1), value=1)
        idle = torch.where(x > 0.5, 0, state["idle"] + 1)
        return self._describe(x, totals, idle), {"totals": totals, "idle": idle}

    def _past(self, x: Tensor) -> Tensor:
        now = torch.arange(len(x), device=x.device)[:, None]
        idle = now - torch.where(x > 0.5, now, -self._NEVER).cummax(dim=0).values
        return self._describe(x, nn.functional.pad(x, (0, 1), value=1).cumsum(dim=0), idle)

    @staticmethod
    def _describe(x: Tensor, totals: Tensor, idle: Tensor) -> Tensor:
        return torch.cat([x, totals.log1p() / 4, (1 - idle.log1p() / 8).clamp(min=0)], dim=1)


class RunningCentre(nn.Module):
    """For image features: standardise, then take away this surgery's own mean so far.

    Patients and cameras differ more than phases do, which misleads a model that has seen few surgeries.
    """

    mean: Tensor
    scale: Tensor
    _PRIOR_SAMPLES = 100
    """The training mean counts as this many samples, which steadies the start of a video."""

    def __init__(self, width: int, offline: bool) -> None:
        super().__init__()
        self.out_width, self.offline = width, offline
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("scale", torch.ones(width))

    def set_statistics(self, mean: Tensor, variance: Tensor) -> None:
        self.mean.copy_(mean)
        # The floor keeps a nearly constant feature small; the vector's length does not depend on its width.
        self.scale.copy_(6 * ((variance + 0.05 * variance.mean() + 1e-12) * self.out_width).rsqrt())

    def forward(self, x: Tensor) -> Tensor:
        x = (x - self.mean).mul_(self.scale)
        if self.offline:
            return x - x.sum(dim=0) / (len(x) + self._PRIOR_SAMPLES)
        counts = torch.arange(1, len(x) + 1, device=x.device)[:, None]
        return x.addcdiv_(x.cumsum(dim=0), counts + self._PRIOR_SAMPLES, value=-1)

    def initial_state(self) -> State:
        return {
            "sums": torch.zeros(self.out_width, dtype=torch.float64),
            "count": torch.zeros(1, dtype=torch.int64),
        }

    def step(self, x: Tensor, state: State) -> tuple[Tensor, State]:
        x = (x - self.mean) * self.scale
        sums, count = state["sums"] + x, state["count"] + 1
        return x - sums.float() / (count + self._PRIOR_SAMPLES), {"sums": sums, "count": count}


class SpottedTools(nn.Module):
    """For a spotter's features: the tools' history, then the other features, centred.

    Tools mean the same in every patient, so the features are made fainter, and a network turns to them last.
    """

    _SHARPNESS = 4
    """Soft probabilities would add up, over a long surgery, to a tool that was never there."""
    _FEATURE_SCALE = 0.3

    def __init__(self, width: int, tool_count: int, offline: bool) -> None:
        super().__init__()
        self.tools = SignalHistory(tool_count, offline)
        self.features = RunningCentre(width - tool_count, offline)
        self.out_width = self.tools.out_width + self.features.out_width

    def forward(self, x: Tensor) -> Tensor:
        tools, features = self._parts(x)
        return torch.cat([self.tools(tools), self._FEATURE_SCALE * self.features(features)], dim=1)

    def initial_state(self) -> State:
        return self.tools.initial_state() | self.features.initial_state()

    def step(self, x: Tensor, state: State) -> tuple[Tensor, State]:
        tools, features = self._parts(x)
        history, of_tools = self.tools.step(tools, state)
        centred, of_features = self.features.step(features, state)
        return torch.cat([history, self._FEATURE_SCALE * centred], dim=1), of_tools | of_features

    def _parts(self, x: Tensor) -> tuple[Tensor, Tensor]:
        parts = split_features(x, self.tools.width)
        return (self._SHARPNESS * parts.tool_logits).sigmoid(), parts.appearance

"""A temporal model as a whole: context, one network per cross-validation fold, calibration and decoder."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from surglake.models.footage import FootageJudge
from surglake.models.protocols import State
from surglake.models.temporal.gaps import Gaps, with_times
from surglake.models.temporal.order_filter import OrderFilter
from surglake.models.temporal.remaining import RemainingTime


class Ensemble(nn.Module):
    """With one member, no context and no decoder fitted, it is just that member."""

    temperature: Tensor
    switch_costs: Tensor
    """(phases, phases): the evidence needed to leave the row's phase for the column's."""
    return_tolls: Tensor
    """(phases,): the further evidence needed to go back to a phase, for each time it has been shown."""
    filter_share: Tensor
    """Of each member's vote: what its filter casts. There is none without filters."""

    def __init__(
        self,
        context: nn.Module,
        members: Sequence[nn.Module],
        phase_count: int,
        judge: FootageJudge | None = None,
        remaining: RemainingTime | None = None,
        filters: Sequence[OrderFilter] = (),
    ) -> None:
        """The recognizer runs `judge` and `remaining`, before the network and after it.

        There is a filter for each member, or none.
        """
        super().__init__()
        self.judge, self.remaining = judge, remaining
        self.context: Any = context
        self.members: Any = nn.ModuleList(members)
        self.register_buffer("temperature", torch.ones(()))
        self.register_buffer("switch_costs", torch.zeros(phase_count, phase_count))
        self.register_buffer("return_tolls", torch.zeros(phase_count))
        self.filters: Any = nn.ModuleList(filters)
        if filters:
            self.register_buffer("filter_share", torch.zeros(()))

    def keep_only(self, member: int) -> None:
        self.members, self.filters = self.members[member : member + 1], self.filters[member : member + 1]

    def forward(self, x: Tensor) -> Tensor:
        """(T, width) to (1, T, phases) calibrated logits."""
        x = self.context(x)
        return self._vote([self._logits_of(member, x) for member in range(len(self.members))])[None]

    def unbroken(self, vectors: Tensor, fps: float, member: int | None = None) -> Tensor:
        """(T, phases) logits of a video in which every sample is seen. One `member`'s are not calibrated."""
        if isinstance(self.context, Gaps):
            vectors = with_times(vectors, torch.arange(len(vectors)) / fps)
        return self.forward(vectors)[0] if member is None else self._logits_of(member, self.context(vectors))

    def initial_state(self) -> State:
        parts = [self.context, *self.members, *self.filters]
        return {
            f"{n}/{name}": value
            for n, part in enumerate(parts)
            for name, value in part.initial_state().items()
        }

    def step(self, x: Tensor, state: State) -> tuple[Tensor, State]:
        after: State = {}

        def advance(n: int, part: Any, x: Tensor) -> Tensor:
            prefix = f"{n}/"
            own = {k.removeprefix(prefix): v for k, v in state.items() if k.startswith(prefix)}
            output: Tensor
            output, own = part.step(x, own)
            after.update({prefix + name: value for name, value in own.items()})
            return output

        x = advance(0, self.context, x)
        logits = [advance(n, member, x) for n, member in enumerate(self.members, 1)]
        for member, order_filter in enumerate(self.filters):
            belief = advance(1 + len(logits) + member, order_filter, x)
            logits[member] = logits[member].lerp(belief, self.filter_share)
        return self._vote(logits), after

    def _logits_of(self, member: int, x: Tensor) -> Tensor:
        logits: Tensor = self.members[member](x)[-1]
        return logits.lerp(self.filters[member](x), self.filter_share) if self.filters else logits

    def _vote(self, logits: list[Tensor]) -> Tensor:
        return torch.stack(logits).mean(dim=0) / self.temperature

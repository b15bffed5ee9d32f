"""The GCN as a temporal model: graph descriptors in, a phase per sample out."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor, nn

from surglake.graphs.windows import WindowBuilder, Windows
from surglake.models.protocols import State
from surglake.models.temporal.context import SignalHistory
from surglake.models.temporal.ensemble import Ensemble
from surglake.models.temporal.gcn import Gcn
from surglake.models.temporal.residual_gcn import ResidualGcn

RECENT = "history"
"""What it remembers of a stream's window: the descriptors of its last samples, oldest first."""
_FIRST_MEMBER = "1/"
_GRAPHS_PER_BATCH = 1024


class ClassHistory(SignalHistory):
    """Gives (samples, 2, classes): in how many samples each class has been seen, and how many samples ago."""

    @staticmethod
    def _describe(x: Tensor, totals: Tensor, idle: Tensor) -> Tensor:
        return torch.stack([totals[:, :-1], idle], dim=1)

    def recall(self, state: State) -> Tensor:
        return self._describe(state["idle"], state["totals"], state["idle"])


class GraphNetwork(nn.Module):
    """Causal: a sample's window ends at that sample. Of several `builders`, training chooses one."""

    choice: Tensor

    def __init__(
        self, builders: Sequence[WindowBuilder], gcn: Gcn | ResidualGcn, history: bool = False
    ) -> None:
        super().__init__()
        self.builders, self.gcn = builders, gcn
        self.class_history = ClassHistory(builders[0].class_count, offline=False) if history else None
        if len(builders) > 1:
            self.register_buffer("choice", torch.tensor(len(builders) // 2))

    @property
    def builder(self) -> WindowBuilder:
        return self.builders[int(self.choice) if len(self.builders) > 1 else 0]

    def classify(self, windows: Windows, count: int) -> Tensor:
        """(count, phases) logits."""
        return self.gcn(windows.features, windows.edge_index, windows.window_ids, count, windows.pools)

    def forward(self, descriptors: Tensor) -> Tensor:
        """(T, width) to (1, T, phases) logits."""
        return torch.cat([self.classify(*batch) for batch in self.windows_of(descriptors)])[None]

    def initial_state(self) -> State:
        """Frames with no node stand for the time before the stream."""
        recent = {RECENT: torch.zeros(self.builder.span, self.builder.descriptor_width)}
        return recent | (self.class_history.initial_state() if self.class_history else {})

    def step(self, x: Tensor, state: State) -> tuple[Tensor, State]:
        state = self.remember(x, state)
        return self.classify(self.windows_in(state), len(x)), state

    def history_of(self, descriptors: Tensor) -> Tensor | None:
        """At each sample of one video."""
        return self.class_history(self.builder.presence(descriptors)) if self.class_history else None

    def windows_of(
        self, descriptors: Tensor, first: int = 0, builder: WindowBuilder | None = None
    ) -> Iterator[tuple[Windows, int]]:
        """Of a video's samples from `first` on, in batches, each with its number of windows."""
        builder, history = builder or self.builder, self.history_of(descriptors)
        samples = torch.arange(first, len(descriptors), device=descriptors.device)
        for ends in samples.split(_GRAPHS_PER_BATCH // builder.steps):
            at_ends = None if history is None else history[ends]
            yield builder.build(descriptors, builder.rows(ends), at_ends), len(ends)

    def remember(self, x: Tensor, state: State) -> State:
        after = self.class_history.step(self.builder.presence(x), state)[1] if self.class_history else {}
        return {RECENT: torch.cat([state[RECENT][:, 1:], x[:, None]], dim=1), **after}

    def windows_in(self, state: State) -> Windows:
        """Each stream's latest."""
        steps = state[RECENT][:, :: self.builder.dilation]
        rows = torch.arange(steps.shape[:2].numel(), device=steps.device).view(len(steps), -1).flip(1)
        history = self.class_history.recall(state) if self.class_history else None
        return self.builder.build(steps.flatten(0, 1), rows, history)


class GraphEnsemble(Ensemble):
    """Its members read the same windows, so the first remembers and builds them for all."""

    def classify(self, windows: Windows, count: int) -> Tensor:
        """(count, phases) calibrated logits."""
        return self._vote([member.classify(windows, count) for member in self.members])

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([self.classify(*batch) for batch in self.members[0].windows_of(x)])[None]

    def initial_state(self) -> State:
        return _outer(self.members[0].initial_state())

    def step(self, x: Tensor, state: State) -> tuple[Tensor, State]:
        after = _outer(self.members[0].remember(x, _inner(state)))
        return self.classify(self.windows_in(after), len(x)), after

    def windows_in(self, state: State) -> Windows:
        windows: Windows = self.members[0].windows_in(_inner(state))
        return windows


def _inner(state: State) -> State:
    return {k.removeprefix(_FIRST_MEMBER): v for k, v in state.items() if k.startswith(_FIRST_MEMBER)}


def _outer(state: State) -> State:
    return {_FIRST_MEMBER + name: value for name, value in state.items()}

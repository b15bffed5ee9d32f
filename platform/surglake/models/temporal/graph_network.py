"""The GCN as a temporal model: graph descriptors in, a phase per sample out."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from surglake.graphs.windows import WindowBuilder
from surglake.models.protocols import State
from surglake.models.temporal.gcn import Gcn

HISTORY = "history"
"""What it remembers of a stream: the descriptors of its last samples, oldest first."""
_GRAPHS_PER_BATCH = 1024


class GraphNetwork(nn.Module):
    """Causal: a sample's window ends at that sample."""

    def __init__(self, builder: WindowBuilder, phase_count: int, widths: Sequence[int]) -> None:
        super().__init__()
        self.builder = builder
        self.gcn = Gcn(builder.feature_width, phase_count, widths)

    def classify(self, descriptors: Tensor, rows: Tensor) -> Tensor:
        """(windows, phases) logits, for `rows` as `WindowBuilder.rows` gives them."""
        windows = self.builder.build(descriptors, rows)
        return self.gcn(windows.features, windows.edge_index, windows.window_ids, len(rows))

    def forward(self, descriptors: Tensor) -> Tensor:
        """(T, width) to (1, T, phases) logits."""
        ends = torch.arange(len(descriptors), device=descriptors.device)
        batches = ends.split(_GRAPHS_PER_BATCH // self.builder.steps)
        return torch.cat([self.classify(descriptors, self.builder.rows(batch)) for batch in batches])[None]

    def initial_state(self) -> State:
        """Frames with no node stand for the time before the stream."""
        return {HISTORY: torch.zeros(self.builder.span, self.builder.descriptor_width)}

    def step(self, x: Tensor, state: State) -> tuple[Tensor, State]:
        history = torch.cat([state[HISTORY][:, 1:], x[:, None]], dim=1)
        steps = history[:, :: self.builder.dilation].flatten(0, 1)
        return self.classify(steps, torch.arange(len(steps)).view(len(x), -1).flip(1)), {HISTORY: history}

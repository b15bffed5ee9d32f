"""surglake's own GCN: shallow, so that a few surgeries are enough to train it."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from surglake.graphs.timed_windows import POOLS
from surglake.models.temporal.gcn import Propagate, normalised_adjacency

_DROPOUT = 0.1
_PAST_NODE_DROPOUT = 0.15
"""A segmenter misses things, and no answer should hang on one earlier sighting."""


class ResidualGcn(nn.Module):
    """Each graph convolution has a skip connection, which keeps a tool from blurring into the tissue.

    The present, the rest of the window and the last sightings are pooled apart, for a head of two layers.
    """

    def __init__(self, feature_width: int, phase_count: int, widths: Sequence[int]) -> None:
        super().__init__()
        shapes = list(pairwise((feature_width, *widths)))
        convolutions = [nn.Linear(*shape) for shape in shapes]
        self.weights = nn.ParameterList(layer.weight for layer in convolutions)
        self.biases = nn.ParameterList(layer.bias for layer in convolutions)
        self.skips = nn.ModuleList(nn.Linear(*shape, bias=False) for shape in shapes)
        self.head = nn.Sequential(
            nn.Dropout(_DROPOUT),
            nn.Linear(POOLS * widths[-1], 2 * widths[-1]),
            nn.ReLU(),
            nn.Dropout(_DROPOUT),
            nn.Linear(2 * widths[-1], phase_count),
        )

    def forward(
        self, x: Tensor, edge_index: Tensor, graph_ids: Tensor, graph_count: int, pools: Tensor
    ) -> Tensor:
        """As `Gcn.forward`. `pools` has each node's weight in each pool."""
        matrix = normalised_adjacency(edge_index, x)
        if self.training:
            x = x * ((pools[:, :1] > 0) | (torch.rand_like(pools[:, :1]) > _PAST_NODE_DROPOUT))

        def convolve(layer: int, x: Tensor) -> Tensor:
            spread: Tensor = Propagate.apply(F.linear(x, self.weights[layer]), *matrix)
            return spread.add_(self.biases[layer])

        return self.around(convolve, x, graph_ids, graph_count, pools)

    def around(
        self,
        convolve: Callable[[int, Tensor], Tensor],
        x: Tensor,
        graph_ids: Tensor,
        graph_count: int,
        pools: Tensor,
    ) -> Tensor:
        """All but the graph convolutions, which an explainer does in its own way."""
        for layer, skip in enumerate(self.skips):
            x = (convolve(layer, x) + skip(x)).relu_()
        weights, places = pools.max(dim=1)
        pooled = x.new_zeros(graph_count * POOLS, x.shape[1])
        pooled = pooled.index_add(0, graph_ids * POOLS + places, x * weights[:, None])
        return self.head(pooled.view(graph_count, -1))

"""The scene-graph paper's graph convolutional network (Holm et al., 2023)."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_NODES_ROUNDED_TO = 128


class Propagate(torch.autograd.Function):
    """A product with a sparse symmetric matrix, which is therefore also its own gradient."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, columns: Tensor, row_starts: Tensor, weights: Tensor) -> Tensor:
        ctx.matrix = columns, row_starts, weights
        return F.embedding_bag(columns, x.detach(), row_starts, mode="sum", per_sample_weights=weights)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None, None]:
        return Propagate.apply(gradient.contiguous(), *ctx.matrix), None, None, None


def normalised_adjacency(edge_index: Tensor, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """As `Propagate` takes it, for the nodes `x`."""
    rows, columns = edge_index
    degrees = torch.bincount(rows, minlength=len(x))
    scales = degrees.to(torch.promote_types(x.dtype, torch.float32)).rsqrt()
    return columns, degrees.cumsum(0) - degrees, (scales[rows] * scales[columns]).to(x.dtype)


class Gcn(nn.Module):
    """Graph convolutions with ReLU, add-pooling and a linear head.

    `GeometricGcn` runs these same parameters through torch-geometric's `GCNConv`, several times slower.
    """

    def __init__(self, feature_width: int, phase_count: int, widths: Sequence[int]) -> None:
        super().__init__()
        shapes = list(pairwise((feature_width, *widths)))
        self.weights = nn.ParameterList(nn.init.xavier_uniform_(torch.empty(out, in_)) for in_, out in shapes)
        self.biases = nn.ParameterList(torch.zeros(width) for width in widths)
        self.head = nn.Linear(widths[-1], phase_count)

    def forward(
        self, x: Tensor, edge_index: Tensor, graph_ids: Tensor, graph_count: int, pools: None = None
    ) -> Tensor:
        """(graph_count, phases) logits; a graph with no node gets the head's bias.

        `edge_index` must be sorted by its first row, symmetric, and have a loop on every node.
        """
        if torch.is_autocast_enabled(x.device.type):
            # A CPU compiles a half-precision product anew for each shape. Nodes with no edge keep those few.
            x = F.pad(x.to(torch.get_autocast_dtype(x.device.type)), (0, 0, 0, -len(x) % _NODES_ROUNDED_TO))
        matrix = normalised_adjacency(edge_index, x)
        for weight, bias in zip(self.weights, self.biases, strict=True):
            # Propagation commutes with the linear map, so it runs on the narrower side.
            if weight.shape[1] <= weight.shape[0]:
                x = F.linear(Propagate.apply(x, *matrix), weight, bias)
            else:
                x = Propagate.apply(F.linear(x, weight), *matrix).add_(bias.to(x.dtype))
            x = x.relu_()
        with torch.autocast(x.device.type, enabled=False):  # Sums of hundreds of nodes need all their digits.
            x = x[: len(graph_ids)].to(self.head.weight.dtype)
            return self.head(x.new_zeros(graph_count, x.shape[1]).index_add(0, graph_ids, x))

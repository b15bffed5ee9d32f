"""Dynamic scene graphs, built a batch at a time from the descriptors of static ones."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from surglake.graphs.descriptor import GEOMETRY_WIDTH, descriptor_width

CODE_WIDTH = 16


class Windows(NamedTuple):
    """Several dynamic graphs as one graph of disjoint parts."""

    features: Tensor
    """(nodes, feature width)."""
    edge_index: Tensor
    """(2, edges), sorted by first row. Holds both directions of every edge, and a loop on every node."""
    window_ids: Tensor
    class_ids: Tensor
    ages: Tensor
    """Per node, how many samples before its window's end it was seen."""
    pools: Tensor | None = None
    """(nodes, pools): each node's weight in each, for a network that pools some nodes apart from others."""


@dataclass(frozen=True)
class WindowBuilder:
    """A window has `steps` graphs, `dilation` samples apart, and ends at the sample it stands for."""

    class_count: int
    steps: int = 30
    dilation: int = 3
    position: bool = True
    size: bool = True
    time: bool = True
    embedding_width: int = 0

    @property
    def descriptor_width(self) -> int:
        return descriptor_width(self.class_count, self.embedding_width)

    @property
    def feature_width(self) -> int:
        return self.class_count + CODE_WIDTH * (self.position + self.time) + self.size + self.embedding_width

    @property
    def span(self) -> int:
        """Samples from a window's first to its last."""
        return (self.steps - 1) * self.dilation + 1

    def rows(self, ends: Tensor, firsts: Tensor | int = 0, paces: Tensor | None = None) -> Tensor:
        """(windows, steps) rows, newest first, for windows that end at `ends`; -1 before row `firsts`.

        `paces` stretch each window's reach, as if its surgery had gone that many times faster.
        """
        lags = self.dilation * torch.arange(self.steps, device=ends.device)
        rows = ends[:, None] - (lags if paces is None else (lags * paces[:, None]).round().long())
        return rows.masked_fill(rows < torch.as_tensor(firsts, device=ends.device).view(-1, 1), -1)

    def presence(self, descriptors: Tensor) -> Tensor:
        """(samples, classes), 0 or 1."""
        return descriptors.unflatten(1, (self.class_count, -1)).diagonal(dim1=1, dim2=2)

    def build(self, descriptors: Tensor, rows: Tensor, history: Tensor | None = None) -> Windows:
        """`descriptors` is (samples, descriptor width), and `rows` as `rows` returns it.

        These are the paper's node features, which make no use of `history`.
        """
        nodes, edge_index, window_ids, class_ids, lags = self._join(descriptors, rows)
        count, device = self.class_count, descriptors.device
        features = [torch.eye(count, device=device).index_select(0, class_ids)]
        if self.position:
            rates = math.pi * 2.0 ** torch.arange(CODE_WIDTH // 4, device=device)
            features.append(_sinusoids(nodes[:, count : count + 2], rates).flatten(1))
        if self.size:
            features.append(nodes[:, count + 2, None])
        if self.embedding_width:
            features.append(nodes[:, count + GEOMETRY_WIDTH :])
        if self.time:
            rates = 2.0 ** (1 - torch.arange(CODE_WIDTH // 2, device=device))
            features.append(_sinusoids(torch.arange(self.steps, device=device), rates).index_select(0, lags))
        return Windows(torch.cat(features, 1), edge_index, window_ids, class_ids, lags * self.dilation)

    def _join(self, descriptors: Tensor, rows: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
        """Each node's slot of its descriptor; the edges; and each node's window, class and step."""
        count, device = self.class_count, descriptors.device
        slots = descriptors.view(len(descriptors), count, -1)
        present = (self.presence(descriptors)[rows] > 0) & (rows >= 0)[..., None]
        window_ids, lags, class_ids = present.nonzero(as_tuple=True)
        nodes = slots.flatten(0, 1).index_select(0, rows[window_ids, lags] * count + class_ids)

        # Number the nodes on a grid with an empty step at each end, where a neighbour is a fixed offset away.
        grid = torch.nn.functional.pad(present, (0, 0, 1, 1)).flatten()
        numbers = grid.cumsum(0) - 1
        cells = grid.nonzero()[:, 0]
        linked = torch.cat([grid[cells - count, None], nodes[:, :count] > 0, grid[cells + count, None]], 1)
        offsets = torch.arange(-1, count + 1, device=device) - torch.arange(count, device=device)[:, None]
        offsets[:, 0], offsets[:, -1] = -count, count
        sources, choices = linked.nonzero(as_tuple=True)
        targets = numbers[cells[sources] + offsets[class_ids[sources], choices]]
        return nodes, torch.stack([sources, targets]), window_ids, class_ids, lags


def _sinusoids(values: Tensor, rates: Tensor) -> Tensor:
    angles = values[..., None] * rates
    return torch.cat([angles.sin(), angles.cos()], -1)

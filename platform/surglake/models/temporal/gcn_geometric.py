"""The GCN on torch-geometric. It has its own module because that library takes seconds to import."""

import warnings

from torch import Tensor, nn

from surglake.models.temporal.gcn import Gcn

with warnings.catch_warnings(action="ignore", category=FutureWarning):
    from torch_geometric.nn import GCNConv, global_add_pool


class GeometricGcn(nn.Module):
    """`GCNConv` layers that hold the very parameters of a `Gcn`, so that explainers can mask their edges."""

    def __init__(self, gcn: Gcn) -> None:
        super().__init__()
        self.convs = nn.ModuleList()
        for weight, bias in zip(gcn.weights, gcn.biases, strict=True):
            conv = GCNConv(weight.shape[1], weight.shape[0])
            conv.lin.weight, conv.bias = weight, bias
            self.convs.append(conv)
        self.head = gcn.head

    def forward(self, x: Tensor, edge_index: Tensor, graph_ids: Tensor, graph_count: int) -> Tensor:
        """As `Gcn.forward`, for edges in any order, with or without loops."""
        for conv in self.convs:
            x = conv(x, edge_index).relu()
        return self.head(global_add_pool(x, graph_ids, graph_count))

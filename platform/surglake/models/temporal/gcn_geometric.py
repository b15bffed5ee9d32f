"""The GCN on torch-geometric. It has its own module because that library takes seconds to import."""

import warnings

from torch import Tensor, nn

from surglake.models.temporal.gcn import Gcn
from surglake.models.temporal.residual_gcn import ResidualGcn

with warnings.catch_warnings(action="ignore", category=FutureWarning):
    from torch_geometric.nn import GCNConv, global_add_pool


class GeometricGcn(nn.Module):
    """`GCNConv` layers that hold the very parameters of a GCN, so that explainers can mask their edges."""

    def __init__(self, gcn: Gcn | ResidualGcn) -> None:
        super().__init__()
        self.convs = nn.ModuleList()
        for weight, bias in zip(gcn.weights, gcn.biases, strict=True):
            conv = GCNConv(weight.shape[1], weight.shape[0])
            conv.lin.weight, conv.bias = weight, bias
            self.convs.append(conv)
        self.gcn = gcn

    def forward(
        self, x: Tensor, edge_index: Tensor, graph_ids: Tensor, graph_count: int, pools: Tensor | None = None
    ) -> Tensor:
        """As the GCN's `forward`, for edges in any order, with or without loops."""
        if isinstance(self.gcn, ResidualGcn):
            assert pools is not None
            return self.gcn.around(
                lambda n, x: self.convs[n](x, edge_index), x, graph_ids, graph_count, pools
            )
        for conv in self.convs:
            x = conv(x, edge_index).relu()
        return self.gcn.head(global_add_pool(x, graph_ids, graph_count))

"""Which nodes and edges of a window a GCN's answer rests on, by GNNExplainer (Ying et al., 2019)."""

from collections.abc import Sequence
from copy import deepcopy
from threading import Lock
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from surglake.graphs.windows import Windows
from surglake.models.temporal.gcn import Gcn
from surglake.models.temporal.gcn_geometric import GeometricGcn
from surglake.models.temporal.residual_gcn import ResidualGcn

# Mean sizes weigh the same in any window. Entropy terms would push masks to 0 or 1 and lose their ranking.
_SEARCH = {
    "epochs": 100,
    "lr": 0.05,
    "node_feat_ent": 0,
    "edge_ent": 0,
    "edge_size": 1,
    "edge_reduction": "mean",
}
_ONE_AT_A_TIME = Lock()
"""torch-geometric's explainer is not safe across threads, and its masks start from torch's global seed."""


class Importances(NamedTuple):
    """Each between 0 and 1."""

    nodes: Tensor
    edge_index: Tensor
    """(2, edges): each edge once, and no loops."""
    edges: Tensor


class _Vote(nn.ModuleList):
    def forward(self, x: Tensor, edge_index: Tensor, **graph: Any) -> Tensor:
        return torch.stack([member(x, edge_index, **graph) for member in self]).mean(dim=0)


def weigh_window(gcns: Sequence[Gcn | ResidualGcn], window: Windows, phase_id: int) -> Importances:
    """Importances for their vote for `phase_id` in one window. The same input gives the same answer."""
    with _ONE_AT_A_TIME, torch.random.fork_rng([]), torch.enable_grad():
        return _weigh(gcns, window, phase_id)


def _weigh(gcns: Sequence[Gcn | ResidualGcn], window: Windows, phase_id: int) -> Importances:
    # The explainer alters layers while it runs, and `gcns` may be answering streams meanwhile.
    network = _Vote(GeometricGcn(deepcopy(gcn).cpu().requires_grad_(False)) for gcn in gcns).eval()
    features, count = window.features.cpu(), len(window.features)
    edge_index = window.edge_index[:, window.edge_index[0] != window.edge_index[1]].cpu()

    def search(part: str) -> Tensor:
        from torch_geometric.explain import Explainer, GNNExplainer

        task = {"mode": "multiclass_classification", "task_level": "graph", "return_type": "raw"}
        explainer = Explainer(
            network, GNNExplainer(**_SEARCH), "phenomenon", task, **{f"{part}_type": "object"}
        )
        graph = {"graph_ids": torch.zeros(count, dtype=torch.long), "graph_count": 1, "pools": window.pools}
        torch.manual_seed(0)
        return explainer(features, edge_index, target=torch.tensor([phase_id]), **graph)[part].flatten()

    # Searched together, eight layers of half-masked edges silence the nodes, whose ranking is then noise.
    nodes = search("node_mask") if count else torch.empty(0)
    directed = search("edge_mask") if edge_index.numel() else torch.empty(0)
    sources, targets = edge_index
    opposite = directed[(targets * count + sources).argsort()]
    return Importances(
        nodes, edge_index[:, sources < targets], ((directed + opposite) / 2)[sources < targets]
    )

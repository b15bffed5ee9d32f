"""An epoch of the paper's GCN on graphs of real CaDIS masks, against GCNConv with a PyG DataLoader."""

import copy
import os
import tempfile
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional as F

from benchmarks.measuring import measure, report
from surglake.graphs.descriptor import describe
from surglake.graphs.static import graph_from_mask
from surglake.graphs.windows import WindowBuilder
from surglake.kinds.gcn import GcnSettings
from surglake.lake import Lake
from surglake.masks import decode_mask
from surglake.models.runtime import PRECISION_NAMES, autocast, fast_dtype
from surglake.models.temporal.gcn import Gcn
from surglake.models.temporal.graph_network import GraphNetwork
from surglake_schemas.tables import GROUND_TRUTH, MASKS
from tests.graph_chain import load
from tests.graph_references import plain_window, static_parts

CPU, BUILDER, PHASES = torch.device("cpu"), WindowBuilder(17), 19
WINDOWS, TIMED_BATCHES = (1280, 12_800), 20


class Epoch:
    """Each real graph is held for ten samples. Both ways start from the same weights, in the same order."""

    def __init__(self, real_graphs, count):
        torch.manual_seed(0)
        self.graphs = [real_graphs[index // 10 % len(real_graphs)] for index in range(count)]
        self.targets, self.order = torch.arange(count) // 10 % PHASES, torch.randperm(count).split(64)
        self.untrained = GraphNetwork([BUILDER], Gcn(BUILDER.feature_width, PHASES, GcnSettings().widths))
        parts = {graph: static_parts(graph, BUILDER) for graph in real_graphs}
        self.parts = [parts[graph] for graph in self.graphs]

    def train(self, losses, *arguments):
        network = copy.deepcopy(self.untrained)
        optimizer, history = torch.optim.Adam(network.parameters(), 1e-3, fused=True), []
        for loss in losses(network, *arguments):
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            history.append(loss.item())
        return history

    def ours(self, network, dtype, batches=None):
        descriptors = torch.from_numpy(describe(self.graphs, BUILDER.class_count))
        for ends in self.order[:batches]:
            with autocast(CPU, dtype):
                windows = BUILDER.build(descriptors, BUILDER.rows(ends))
                loss = F.cross_entropy(network.classify(windows, len(ends)), self.targets[ends])
            yield loss

    def usual(self, network, batches):
        from surglake.models.temporal.gcn_geometric import GeometricGcn  # isort: skip
        from torch_geometric.data import Data
        from torch_geometric.loader import DataLoader

        class Windows(torch.utils.data.Dataset):
            def __getitem__(_, end):
                return Data(*plain_window(self.parts, end, BUILDER), y=self.targets[end])

        gcn = GeometricGcn(network.gcn)
        for batch in DataLoader(Windows(), batch_sampler=[ends.tolist() for ends in self.order[:batches]]):
            yield F.cross_entropy(gcn(batch.x, batch.edge_index, batch.batch, batch.num_graphs), batch.y)


def main(lake):
    load(lake, Path(os.environ["SURGLAKE_TEST_DATA"], "cadis-masks"), "cadis")
    stored = lake.current(MASKS, "cadis", GROUND_TRUTH).values()
    graphs = [graph_from_mask(decode_mask(png)) for rows in stored for png in rows.read()["png"].to_pylist()]
    small, large = (Epoch(graphs, count) for count in WINDOWS)
    small.train(small.ours, torch.float32, 1)  # Neither way is charged for its imports.
    cases = [(small, fast_dtype(CPU)), (large, fast_dtype(CPU)), (small, torch.float32)]
    ours = {(epoch, dtype): measure(epoch.train, epoch.ours, dtype) for epoch, dtype in cases}
    small.train(small.usual, 1)
    usual = {epoch: measure(epoch.train, epoch.usual, TIMED_BATCHES) for epoch in (small, large)}
    for (epoch, dtype), trained in ours.items():
        np.testing.assert_allclose(trained.result[:5], usual[epoch].result[:5], rtol=0.02)
        factor = len(epoch.order) / TIMED_BATCHES
        report(
            f"train gcn, an epoch of {len(epoch.graphs)} windows in {PRECISION_NAMES[dtype]}",
            usual[epoch].scaled(factor),
            trained,
            f"the baseline is timed on {TIMED_BATCHES} batches and scaled" if factor > 1 else "",
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Lake(scratch))

import itertools

import numpy as np
import pytest
import torch

from surglake.graphs.descriptor import describe
from surglake.graphs.static import graph_from_mask
from surglake.graphs.windows import WindowBuilder
from surglake.kinds.gcn import GcnSettings
from surglake.models.temporal.gcn import Gcn
from tests.graph_references import graph_by_dilation, plain_window, random_graphs, static_parts


def edges_of(graph):
    return list(zip(graph.edges_a.tolist(), graph.edges_b.tolist(), strict=True))


def test_graphs_of_random_masks_equal_those_by_dilation():
    rng = np.random.default_rng(0)
    for _ in range(300):
        ids = rng.choice([*range(12), 254, 255, 255], rng.integers(1, 7, 2)).astype(np.uint8)
        mask = ids.repeat(rng.integers(1, 4, ids.shape[0]), 0).repeat(rng.integers(1, 4, ids.shape[1]), 1)
        mask = mask.T if rng.random() < 0.5 else mask
        graph, (nodes, edges) = graph_from_mask(mask), graph_by_dilation(mask)
        assert graph.class_ids.tolist() == list(nodes)
        measured = np.column_stack([graph.areas_px, graph.xs, graph.ys])
        np.testing.assert_allclose(measured, np.reshape(list(nodes.values()), (-1, 3)), atol=1e-6)
        assert edges_of(graph) == edges


def test_corners_and_row_ends_make_no_edge():
    assert edges_of(graph_from_mask(np.uint8([[255, 1], [2, 255]]))) == []


def test_a_class_under_the_minimum_area_goes_with_its_edges_and_embedding():
    mask = np.uint8([[0, 0, 0, 1, 2, 2, 2, 3, 3, 3]])
    graph = graph_from_mask(mask, min_area=0.2, embeddings=np.arange(8).reshape(4, 2))
    assert graph.class_ids.tolist() == [0, 2, 3]
    assert edges_of(graph) == [(2, 3)]
    assert graph.embeddings.tolist() == [0, 1, 4, 5, 6, 7]


@pytest.mark.parametrize("switches", list(itertools.product([False, True], repeat=4)))
@pytest.mark.parametrize(("steps", "dilation"), [(1, 1), (5, 3)])
def test_windows_equal_those_built_node_by_node(steps, dilation, switches):
    position, size, time, embedding = switches
    builder = WindowBuilder(6, steps, dilation, position, size, time, 3 * embedding)
    graphs = random_graphs(steps, 20, 6, 3)
    descriptors = torch.from_numpy(describe(graphs, 6, builder.embedding_width))
    parts = [static_parts(graph, builder) for graph in graphs]
    for end in range(20):
        windows = builder.build(descriptors, builder.rows(torch.tensor([end])))
        features, edge_index = plain_window(parts, end, builder)
        torch.testing.assert_close(windows.features, features, atol=1e-5, rtol=0)
        loops = [[node, node] for node in range(len(features))]
        assert windows.edge_index.T.tolist() == sorted(edge_index.T.tolist() + loops)


def test_a_window_stops_at_the_start_of_its_video():
    rows = WindowBuilder(2, steps=3, dilation=2).rows(torch.tensor([4, 12]), torch.tensor([0, 10]))
    assert rows.tolist() == [[4, 2, 0], [12, 10, -1]]


def test_outputs_and_gradients_equal_those_of_gcnconv():
    from surglake.models.temporal.gcn_geometric import GeometricGcn  # isort: skip
    from torch_geometric.data import Batch, Data

    torch.manual_seed(0)
    builder, graphs = WindowBuilder(9), random_graphs(1, 120, 9)
    graphs[0] = graph_from_mask(np.uint8([[255]]))
    ends, truth = [0, 1, 7, 50, 100, 119], torch.arange(6)
    gcn = Gcn(builder.feature_width, 6, GcnSettings().widths)
    for bias in gcn.biases:
        torch.nn.init.normal_(bias, std=0.01)
    plain = GeometricGcn(gcn)
    assert {id(p) for p in plain.parameters()} == {id(p) for p in gcn.parameters()}

    windows = builder.build(torch.from_numpy(describe(graphs, 9)), builder.rows(torch.tensor(ends)))
    parts = [static_parts(graph, builder) for graph in graphs]
    batch = Batch.from_data_list([Data(*plain_window(parts, end, builder)) for end in ends])
    results = []
    for logits in (gcn(*windows[:3], 6), plain(batch.x, batch.edge_index, batch.batch, 6)):
        loss = torch.nn.functional.cross_entropy(logits, truth)
        results.append((logits, *torch.autograd.grad(loss, list(gcn.parameters()))))
    torch.testing.assert_close(*results, atol=1e-5, rtol=0)
    torch.testing.assert_close(results[0][0][0], gcn.head.bias)


def test_half_precision_gives_nearly_the_same_outputs_and_gradients():
    torch.manual_seed(0)
    builder = WindowBuilder(9)
    gcn = Gcn(builder.feature_width, 6, GcnSettings().widths)
    descriptors = torch.from_numpy(describe(random_graphs(1, 120, 9), 9))
    windows, results = builder.build(descriptors, builder.rows(20 * torch.arange(6))), []
    for is_half in (False, True):
        with torch.autocast("cpu", torch.bfloat16, is_half):
            logits = gcn(*windows[:3], 6)
        loss = torch.nn.functional.cross_entropy(logits, torch.arange(6))
        gradients = torch.autograd.grad(loss, list(gcn.parameters()))
        results.append((logits, torch.cat([gradient.flatten() for gradient in gradients])))
    for full, half in zip(*results, strict=True):
        assert 0 < (full - half).norm() < 0.05 * full.norm()


def test_a_batch_with_no_node_at_all_trains():
    builder = WindowBuilder(3)
    descriptors = torch.from_numpy(describe([graph_from_mask(np.uint8([[255]]))] * 2, 3))
    gcn = Gcn(builder.feature_width, 4, GcnSettings().widths)
    for is_half in (False, True):
        with torch.autocast("cpu", torch.bfloat16, is_half):
            gcn(*builder.build(descriptors, builder.rows(torch.arange(2)))[:3], 2).sum().backward()
    assert gcn.head.bias.grad.tolist() == [4, 4, 4, 4]

"""The plain ways to build graphs and windows. Tests and benchmarks compare the fast ways with them."""

import itertools
import math

import numpy as np
import torch
from scipy import ndimage

from surglake.graphs.static import graph_from_mask


def graph_by_dilation(mask):
    """({class: (area, x, y)}, [(a, b)]) by dilating each class."""
    (height, width), nodes, edges = mask.shape, {}, set()
    areas = np.bincount(mask.ravel())[:255]
    for class_id in np.flatnonzero(areas).tolist():
        region, area = mask == class_id, areas[class_id]
        x, y = (region.sum(axis) @ (np.arange(side) + 0.5) / side for axis, side in ((0, width), (1, height)))
        nodes[class_id] = (area, x / area, y / area)
        for other in np.unique(mask[ndimage.binary_dilation(region) & ~region]).tolist():
            if class_id < other != 255:
                edges.add((class_id, other))
    return nodes, sorted(edges)


def _code(value, rates):
    return [math.sin(value * rate) for rate in rates] + [math.cos(value * rate) for rate in rates]


def static_parts(graph, builder):
    """One frame's class ids, node features without the time code, and edges between node positions."""
    ids = graph.class_ids.tolist()
    features = []
    for node, class_id in enumerate(ids):
        row = [float(class_id == other) for other in range(builder.class_count)]
        if builder.position:
            for value in (graph.xs[node], graph.ys[node]):
                row += _code(float(value), [math.pi * 2**k for k in range(4)])
        if builder.size:
            row.append(graph.areas_px[node] / (graph.width * graph.height))
        width = builder.embedding_width
        features.append(row + graph.embeddings[node * width : (node + 1) * width].tolist())
    edges = [(ids.index(a), ids.index(b)) for a, b in zip(graph.edges_a, graph.edges_b, strict=True)]
    width = builder.feature_width - 16 * builder.time
    return ids, np.array(features, np.float32).reshape(-1, width), edges


def plain_window(parts, end, builder):
    """(features, edge_index) of the window that ends at `parts[end]`, newest step first, without loops."""
    features, edges, newer, count = [], [], {}, 0
    for lag, row in enumerate(itertools.islice(range(end, -1, -builder.dilation), builder.steps)):
        ids, static, spatial = parts[row]
        numbers = {class_id: count + node for node, class_id in enumerate(ids)}
        edges += [(count + a, count + b) for a, b in spatial]
        edges += [(newer[class_id], number) for class_id, number in numbers.items() if class_id in newer]
        time = np.float32(_code(lag, [2.0 ** (1 - k) for k in range(8)]) if builder.time else [])
        features.append(np.hstack([static, np.broadcast_to(time, (len(ids), len(time)))]))
        newer, count = numbers, count + len(ids)
    edge_index = torch.from_numpy(np.array(edges, np.int64).reshape(-1, 2).T)
    return torch.from_numpy(np.vstack(features)), torch.cat([edge_index, edge_index.flip(0)], 1)


def random_graphs(seed, count, class_count, embedding_width=0):
    """Graphs of small random masks; about one in eight has no node."""
    rng = np.random.default_rng(seed)
    masks = rng.choice([*range(class_count), 255], (count, 2, 3)).astype(np.uint8)
    masks[rng.random(count) < 0.125] = 255
    embeddings = rng.standard_normal((count, class_count, embedding_width))
    return [graph_from_mask(mask, embeddings=rows) for mask, rows in zip(masks, embeddings, strict=True)]

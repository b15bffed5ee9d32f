"""A static graph as one vector of fixed width, so that temporal models read graphs as they read features.

The vector has a slot per class: which classes it touches (itself, if it is present), x, y, its share of
the picture, and its embedding. An absent class's slot is zero, and so is a frame with no node.
"""

from collections.abc import Sequence

import numpy as np

from surglake.graphs.static import SceneGraph

GEOMETRY_WIDTH = 3


def descriptor_width(class_count: int, embedding_width: int = 0) -> int:
    return class_count * (class_count + GEOMETRY_WIDTH + embedding_width)


def describe(graphs: Sequence[SceneGraph], class_count: int, embedding_width: int = 0) -> np.ndarray:
    """(graphs, descriptor width) float32. With `embedding_width` 0, embeddings are left out."""
    vectors = np.zeros((len(graphs), descriptor_width(class_count, embedding_width)), np.float32)
    for vector, graph in zip(vectors, graphs, strict=True):
        slots, ids = vector.reshape(class_count, -1), graph.class_ids
        slots[ids, ids] = slots[graph.edges_a, graph.edges_b] = slots[graph.edges_b, graph.edges_a] = 1
        # Measured within the picture, so that they are the same wherever it lies in the frame.
        whole = 0, 0, graph.width, graph.height
        left, top, right, bottom = map(int, whole if graph.picture is None else graph.picture)
        slots[ids, class_count] = (graph.xs - left / graph.width) * (graph.width / (right - left))
        slots[ids, class_count + 1] = (graph.ys - top / graph.height) * (graph.height / (bottom - top))
        slots[ids, class_count + 2] = graph.areas_px / ((right - left) * (bottom - top))
        if embedding_width:
            slots[ids, -embedding_width:] = graph.embeddings.reshape(-1, embedding_width)
    return vectors

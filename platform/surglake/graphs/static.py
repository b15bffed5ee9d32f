"""The scene graph of one mask: a node per class, an edge where two classes share a pixel side."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from surglake.masks import IGNORE
from surglake.run_lengths import Runs


@dataclass(frozen=True, eq=False)
class SceneGraph:
    """Fields are the columns of the `scene_graphs` table. Nodes are in order of class id."""

    width: int
    height: int
    class_ids: np.ndarray
    areas_px: np.ndarray
    xs: np.ndarray
    """Centroids, as fractions of the width from the left edge."""
    ys: np.ndarray
    edges_a: np.ndarray
    """Class ids, each less than its partner in `edges_b`."""
    edges_b: np.ndarray
    embeddings: np.ndarray
    """The nodes' embeddings end to end; empty if the segmenter gives none."""


def graphs_from_masks(
    masks: Sequence[np.ndarray], embeddings: np.ndarray | None, min_area: float
) -> list[SceneGraph]:
    """Of a segmenter's batch."""
    return [
        graph_from_mask(mask, min_area, None if embeddings is None else embeddings[index])
        for index, mask in enumerate(masks)
    ]


def graph_from_mask(
    mask: np.ndarray, min_area: float = 0.0, embeddings: np.ndarray | None = None
) -> SceneGraph:
    """`mask` is (height, width) uint8, and `embeddings` has a row per class.

    A class that covers less than the fraction `min_area` of the picture is left out.
    """
    height, width = mask.shape
    pixels = mask.ravel()
    # One pass finds the horizontal runs. All later work is per run, and runs are about 1% of pixels.
    starts, ends, classes = Runs.of(pixels, breaks=slice(None, None, width))
    lengths, classes = ends - starts, classes.astype(np.intp)
    rows, columns = np.divmod(starts, width)

    areas_px = np.bincount(classes, lengths)[:IGNORE]
    ids = np.flatnonzero(areas_px >= max(1, min_area * pixels.size))
    areas_px = areas_px[ids]
    xs = np.bincount(classes, lengths * (columns + lengths / 2))[ids] / (areas_px * width)
    ys = np.bincount(classes, lengths * (rows + 0.5))[ids] / (areas_px * height)

    # Two runs that overlap in neighbouring rows also meet where the later of them starts.
    touching = np.zeros((256, 256), bool)
    for step, inside in ((-1, columns > 0), (-width, rows > 0), (width, rows < height - 1)):
        touching[classes, pixels[starts + step * inside]] = True
    touching = touching[ids][:, ids]
    first, second = np.nonzero(np.triu(touching | touching.T, 1))

    ids = ids.astype(np.int32)
    return SceneGraph(
        width,
        height,
        ids,
        areas_px.astype(np.int32),
        xs.astype(np.float32),
        ys.astype(np.float32),
        ids[first],
        ids[second],
        np.empty(0, np.float32) if embeddings is None else embeddings[ids].astype(np.float32).ravel(),
    )

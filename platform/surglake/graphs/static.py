"""The scene graph of one mask: a node per class, an edge where two classes share a pixel side."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from surglake.masks import IGNORE
from surglake.run_lengths import Runs

Masks = tuple[list[np.ndarray], np.ndarray | None, Sequence[tuple[Sequence[int], bool]] | None]
"""A segmenter's batch: class ids at each frame's own size, (frames, classes, width) embeddings if it gives
any, and each frame's `picture` and `has_signal` if it crops."""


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
    picture: Sequence[int] | None = None
    """The box of the frame that was segmented, in pixels: left, top, right, bottom. None for all of it."""
    has_signal: bool | None = None


def graphs_from_masks(
    masks: Sequence[np.ndarray],
    embeddings: np.ndarray | None,
    views: Sequence[tuple[Sequence[int], bool]] | None,
    min_area: float,
) -> list[SceneGraph]:
    """Of a segmenter's batch."""
    return [
        graph_from_mask(
            mask,
            min_area,
            None if embeddings is None else embeddings[index],
            *(views[index] if views else ()),
        )
        for index, mask in enumerate(masks)
    ]


def graph_from_mask(
    mask: np.ndarray,
    min_area: float = 0.0,
    embeddings: np.ndarray | None = None,
    picture: Sequence[int] | None = None,
    has_signal: bool | None = None,
) -> SceneGraph:
    """`mask` is (height, width) uint8, and `embeddings` has a row per class.

    Only the box `picture` counts. A class that covers less than the fraction `min_area` of it is left out.
    """
    if picture is None:
        return _graph_of_all(mask, min_area, embeddings)
    (height, width), (left, top, right, bottom) = mask.shape, picture
    graph = _graph_of_all(mask[top:bottom, left:right], min_area, embeddings)
    xs, ys = (
        graph.xs * (graph.width / width) + left / width,
        graph.ys * (graph.height / height) + top / height,
    )
    return replace(graph, width=width, height=height, xs=xs, ys=ys, picture=picture, has_signal=has_signal)


def _graph_of_all(mask: np.ndarray, min_area: float, embeddings: np.ndarray | None) -> SceneGraph:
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

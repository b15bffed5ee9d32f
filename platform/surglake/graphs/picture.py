"""An explanation as a picture: size and thickness show importance, colour shows time."""

from collections.abc import Sequence
from io import BytesIO
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch

from surglake.graphs.explanation import Edge, Explanation, Node

_CLOSE_UP_NODES = 8
Places = dict[tuple[str, float], tuple[float, float]]
"""Where to draw each node, by class name and seconds ago."""


def draw_explanation(explanation: Explanation, image_format: str = "png") -> bytes:
    """The whole window on the left, and its most important nodes on the right."""
    figure = Figure((14, 5.5), layout="constrained")
    figure.suptitle(explanation.headline, parse_math=False, fontsize=14)
    whole, close = figure.subplots(1, 2, width_ratios=(2, 1))
    nodes, edges = explanation.nodes, explanation.edges
    oldest_s = max([1.0, *(node.seconds_ago for node in nodes)])

    names = [name for _, name in sorted({(node.class_id, node.class_name) for node in nodes})]
    places = {(n.class_name, n.seconds_ago): (n.seconds_ago, float(names.index(n.class_name))) for n in nodes}
    _draw(whole, nodes, edges, places, oldest_s, largest_pt2=330)
    whole.set_yticks(range(len(names)), names, parse_math=False)
    whole.set(xlim=(1.04 * oldest_s, -0.04 * oldest_s), ylim=(-0.6, len(names) - 0.3), xlabel="Seconds ago")
    whole.set_title("Size and thickness show importance" if nodes else "Nothing was segmented in this window")
    whole.spines[["top", "right"]].set_visible(False)

    top = sorted(nodes[:_CLOSE_UP_NODES], key=lambda node: (node.seconds_ago, node.class_id))
    ring = np.exp(2j * np.pi * np.arange(len(top)) / max(1, len(top)))
    places = {(n.class_name, n.seconds_ago): (z.real, z.imag) for n, z in zip(top, ring, strict=True)}
    _draw(close, top, edges, places, oldest_s, largest_pt2=900)
    for node, z in zip(top, 1.5 * ring, strict=True):
        when = f"{node.seconds_ago:g} s ago" if node.seconds_ago else "now"
        close.text(z.real, z.imag, f"{node.class_name}\n{when}", ha="center", va="center", parse_math=False)
    close.set(xlim=(-1.9, 1.9), ylim=(-1.7, 1.7), title="Most important nodes")
    close.set_axis_off()

    buffer = BytesIO()
    figure.savefig(buffer, format=image_format, dpi=110)
    return buffer.getvalue()


def _draw(
    axes: Axes,
    nodes: Sequence[Node],
    edges: Sequence[Edge],
    places: Places,
    oldest_s: float,
    largest_pt2: float,
) -> None:
    for edge in reversed(edges):
        start, end = (
            places.get((edge.class_a, edge.seconds_ago_a)),
            places.get((edge.class_b, edge.seconds_ago_b)),
        )
        if start and end:
            # Edges within a frame share a column, so they bow to stay apart.
            bow = 0 if edge.class_a == edge.class_b else 0.12
            style: dict[str, Any] = {
                "lw": 0.4 + 3.5 * edge.importance,
                "color": str(0.85 - 0.65 * edge.importance),
            }
            axes.add_artist(
                FancyArrowPatch(start, end, arrowstyle="-", connectionstyle=f"arc3,rad={bow}", **style)
            )
    points = np.reshape([places[node.class_name, node.seconds_ago] for node in nodes], (-1, 2))
    axes.scatter(
        points[:, 0],
        points[:, 1],
        s=[12 + largest_pt2 * node.importance for node in nodes],
        color=colormaps["viridis_r"](np.array([node.seconds_ago / oldest_s for node in nodes])),
        edgecolors="0.2",
        linewidths=0.6,
        zorder=3,
    )

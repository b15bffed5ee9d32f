"""The library's values as HTTP bodies."""

from collections.abc import Sequence
from typing import Any

from surglake.graphs.static import SceneGraph
from surglake.timeline import Timeline
from surglake_schemas.http import FootageSegment, Graph, GraphEdge, GraphNode, Segment


def graph_body(graph: SceneGraph, classes: Sequence[str]) -> Graph:
    nodes = zip(
        *(values.tolist() for values in (graph.class_ids, graph.areas_px, graph.xs, graph.ys)), strict=True
    )
    edges = zip(graph.edges_a.tolist(), graph.edges_b.tolist(), strict=True)
    return Graph(
        width=graph.width,
        height=graph.height,
        nodes=[
            GraphNode(class_id=i, class_name=classes[i], area_px=area, x=x, y=y) for i, area, x, y in nodes
        ],
        edges=[GraphEdge(class_a=a, class_b=b) for a, b in edges],
    )


def segments_fields(timeline: Timeline) -> dict[str, Any]:
    """The ribbon of a stream or an analysis."""
    return {
        "segments": [Segment(start_s=s.start_s, end_s=s.end_s, phase=s.name) for s in timeline.segments()],
        "footage_segments": [
            FootageSegment.model_validate({"start_s": s.start_s, "end_s": s.end_s, "footage": s.name})
            for s in timeline.footage_segments()
        ],
    }

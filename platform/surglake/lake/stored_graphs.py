"""Graphs as the lake's tables hold them."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any

import pyarrow as pa

from surglake.graphs.static import SceneGraph
from surglake.lake.samples import Stored

_COLUMNS = [field.name for field in fields(SceneGraph)]


def graph_columns(graphs: Sequence[SceneGraph]) -> dict[str, list[Any]]:
    return {name: [getattr(graph, name) for graph in graphs] for name in _COLUMNS}


def read_graphs(stored: Stored, start: int = 0, stop: int | None = None) -> list[SceneGraph]:
    """One video's graphs in time order, from row `start` up to `stop`."""
    return [
        SceneGraph(*values)
        for rows in stored.batches(_COLUMNS, stored.slot.table.rows_per_group, start, stop)
        for values in zip(*map(_values, rows.columns), strict=True)
    ]


def _values(column: pa.ChunkedArray) -> Any:
    """Lists become views of one array."""
    return column.to_numpy() if pa.types.is_list(column.type) else column.to_pylist()

"""What the lake knows of how a model was made."""

from collections import defaultdict
from typing import Any

import pyarrow.compute as pc

from surglake.bundle import Bundle
from surglake.lake import Lake
from surglake_schemas.tables import METRICS


def training_curves(lake: Lake, bundle: Bundle) -> list[dict[str, Any]]:
    """One line for each metric and split, of the model and then of its parents."""
    curves = []
    for ancestor in bundle.lineage():
        rows = lake.rows.read(METRICS, model=ancestor.id)
        lines = defaultdict(list)
        for row in (
            rows.filter(pc.and_(rows["epoch"].is_valid(), pc.is_finite(rows["value"])))
            .sort_by("epoch")
            .to_pylist()
        ):
            lines[row["metric"], row["split"]].append((row["epoch"], row["value"]))
        for (metric, split), points in sorted(lines.items()):
            epochs, values = zip(*points, strict=True)
            title = metric if ancestor is bundle else f"{metric} of {ancestor.id}"
            curves.append({"metric": title, "name": split, "epochs": epochs, "values": values})
    return curves

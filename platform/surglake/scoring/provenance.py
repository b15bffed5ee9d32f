"""What the lake knows of how a model was made."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pyarrow.compute as pc

from surglake.bundle import Bundle
from surglake.lake import Lake
from surglake.scoring.result import listed
from surglake_schemas.records import Video, video_key
from surglake_schemas.tables import METRICS


def _lineage(bundle: Bundle) -> Iterator[Bundle]:
    yield bundle
    for parent in bundle.parents.values():
        yield from _lineage(parent)


def leak_warnings(bundles: Iterable[Bundle], videos: Sequence[Video]) -> list[str]:
    """Name the videos that a model, or one that it builds on, was trained or chosen on."""
    warnings = []
    for bundle in bundles:
        manifests = [ancestor.manifest for ancestor in _lineage(bundle)]
        known = {mark for manifest in manifests for mark in (*manifest.trained_on, *manifest.content_hashes)}
        seen = [
            v.video_id for v in videos if video_key(v.dataset, v.video_id) in known or v.content_hash in known
        ]
        if seen:
            warnings.append(
                f"{bundle.id} was trained or validated on {listed(seen)}, so its scores are too high."
            )
    return warnings


def training_curves(lake: Lake, bundle: Bundle) -> list[dict[str, Any]]:
    """One line for each metric and split, of the model and then of its parents."""
    curves = []
    for ancestor in _lineage(bundle):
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

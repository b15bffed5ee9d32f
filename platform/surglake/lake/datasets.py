"""Rows of `datasets`, and the names that they give to a model's phases."""

from collections.abc import Mapping

import pyarrow as pa

from surglake_schemas.manifest import Manifest
from surglake_schemas.records import Dataset


def datasets_in(rows: pa.Table) -> dict[str, Dataset]:
    """By name, in order. A column that a row predates takes its default."""
    return {
        row["dataset"]: Dataset(**{column: value for column, value in row.items() if value is not None})
        for row in rows.sort_by("dataset").to_pylist(maps_as_pydicts="strict")
    }


def with_current_names(manifest: Manifest, datasets: Mapping[str, Dataset]) -> Manifest:
    """Its phases as its dataset names them now. Of several that were merged, only one can take the name."""
    home = datasets.get(manifest.dataset)
    if home is None or not home.phase_aliases:
        return manifest
    phases = list(manifest.phases)
    for index, name in enumerate(manifest.phases):
        if (current := home.phase_aliases.get(name, name)) not in phases:
            phases[index] = current
    return manifest.model_copy(update={"phases": phases})

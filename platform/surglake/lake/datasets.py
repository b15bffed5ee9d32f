"""Rows of `datasets`, and the names that they give to a model's phases."""

from collections.abc import Mapping

import pyarrow as pa

from surglake_schemas.manifest import Manifest
from surglake_schemas.records import Dataset

_MAPS = ("phase_aliases", "first_phase_names")
"""Null in the rows of the first release."""


def datasets_in(rows: pa.Table) -> dict[str, Dataset]:
    """By name, in order."""
    return {
        row["dataset"]: Dataset(**row | {column: row[column] or {} for column in _MAPS})
        for row in rows.sort_by("dataset").to_pylist(maps_as_pydicts="strict")
    }


def phase_aliases(manifest: Manifest, datasets: Mapping[str, Dataset]) -> dict[str, str]:
    """The renames that a model follows: for each name, those of the first of its datasets that knows it."""
    aliases: dict[str, str] = {}
    known: set[str] = set()
    for home in (datasets[name] for name in manifest.datasets if name in datasets):
        aliases |= {alias: phase for alias, phase in home.phase_aliases.items() if alias not in known}
        known |= {*home.phases, *home.phase_aliases}
    return aliases


def with_current_names(manifest: Manifest, datasets: Mapping[str, Dataset]) -> Manifest:
    """Its phases as its datasets name them now. Of several that were merged, only one can take the name."""
    if not (aliases := phase_aliases(manifest, datasets)):
        return manifest
    phases = list(manifest.phases)
    for index, name in enumerate(manifest.phases):
        if (current := aliases.get(name, name)) not in phases:
            phases[index] = current
    return manifest.model_copy(update={"phases": phases})

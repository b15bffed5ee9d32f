"""The lake's models, as the page names and reads them."""

from collections.abc import Container
from typing import Any

from surglake.bundle import Bundle
from surglake.lake import Lake
from surglake.lake.samples import Stored
from surglake.scoring.answers import Answers
from surglake.scoring.names import dataset_names
from surglake_schemas.http import Refusal
from surglake_schemas.manifest import PHASE_KINDS
from surglake_schemas.records import Dataset

Json = dict[str, Any]


def newest_first(lake: Lake, model_ids: Container[str | None]) -> list[Bundle]:
    return [bundle for bundle in reversed(lake.models.all()) if bundle.id in model_ids]


def phase_model(lake: Lake, model_id: str) -> Bundle:
    """Unlike the command line, a request cannot name a folder on the server."""
    for bundle in newest_first(lake, {model_id}):
        if bundle.manifest.kind in PHASE_KINDS:
            return bundle
    raise Refusal(404, f"There is no phase model {model_id!r}")


def model_list(lake: Lake, bundles: list[Bundle]) -> list[Json]:
    """`aliases` are the other names that mean this version on the command line, and so in an address."""
    names, live = lake.models.names(), {bundle.id for bundle in lake.models.live().values()}
    return [
        {
            "name": bundle.id,
            "aliases": [name for name, meant in names.items() if meant.id == bundle.id != name],
            "live": bundle.id in live,
            "offline": bundle.manifest.offline,
        }
        for bundle in bundles
    ]


def answers_in(stored: Stored, bundle: Bundle, dataset: Dataset) -> Answers:
    """With the phases as the dataset names them now."""
    said = Answers.read(stored, bundle.manifest.sampling.fps)
    names = dataset_names([*bundle.manifest.phases, *said.phases], dataset)
    return said.in_terms_of(list(dict.fromkeys(names.values())), names)

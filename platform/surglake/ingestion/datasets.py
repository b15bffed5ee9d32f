"""The `datasets` row. Names already in it keep their place, since that is their id."""

from collections.abc import Set
from dataclasses import asdict, replace

import pyarrow as pa

from surglake.lake import Lake
from surglake.lake.added_phases import settle_phases
from surglake.lake.datasets import datasets_in
from surglake.lake.rows import Key, Row
from surglake.readers.collection import Collection
from surglake_schemas.errors import SurglakeError
from surglake_schemas.records import Dataset
from surglake_schemas.settings.ingest import IngestSettings
from surglake_schemas.tables import DATASETS, GROUND_TRUTH, MASKS


def check_classes(lake: Lake, stored: Dataset, collection: Collection) -> None:
    """New mask classes must replace all the masks that were stored with the old ones."""
    if collection.classes and collection.classes.names != stored.classes:
        others = lake.samples.index(MASKS, stored.dataset, GROUND_TRUTH).keys() - collection.recordings.keys()
        if others:
            raise SurglakeError(
                f"Dataset {stored.dataset!r} holds masks with other classes ({', '.join(stored.classes)}): "
                "name another with the option `dataset`"
            )


def phases_in_use(lake: Lake, dataset: str) -> set[str]:
    """By the label files, also where a correction stands in their place."""
    timelines = [
        *((*labels.phases, *labels.timestamps) for labels in lake.labels.from_files(dataset).values()),
        *(own for people in lake.annotators.read(dataset).values() for own in people.values()),
    ]
    return {interval.name for intervals in timelines for interval in intervals}


def save_dataset(
    lake: Lake, name: str, collection: Collection, settings: IngestSettings, retired: Set[str] = frozenset()
) -> None:
    """`retired` phases, such as a typing error that has been mended, go once no correction uses them."""

    def decide(current: pa.Table) -> tuple[list[Row], list[Key]]:
        stored = datasets_in(current).get(name)
        old = stored or Dataset(name, collection.layout)
        undeclared = {*(old.added_phases or ()), *retired} - set(collection.phases)
        new = replace(
            old,
            phases=list(dict.fromkeys([*old.phases, *collection.phases])),
            added_phases=[phase for phase in old.phases if phase in undeclared] or None,
            tools=list(dict.fromkeys([*old.tools, *collection.tools])),
            key_file=settings.neutral_ids or old.key_file,
            kept_columns=settings.keep_columns or None,
        )
        if classes := collection.classes:
            new = replace(
                new,
                classes=classes.names,
                anatomy_class_ids=classes.anatomy_ids,
                instrument_class_ids=classes.instrument_ids,
            )
        return [] if new == stored else [asdict(new)], []

    lake.rows.transact(DATASETS, decide)
    if retired:
        settle_phases(lake.rows, name)

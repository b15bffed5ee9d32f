"""Renaming a phase. The row in `datasets` changes first, and a rerun finishes the other tables."""

from collections.abc import Mapping, Set
from dataclasses import asdict, dataclass, replace

import pyarrow as pa

from surglake.lake import Lake
from surglake.lake.added_phases import settle_phases
from surglake.lake.datasets import datasets_in
from surglake.lake.delta import Change, DataFile
from surglake.lake.log_files import in_parallel
from surglake.lake.names import dataset_names, match_names
from surglake.lake.rows import Key, Row
from surglake.lake.samples import Stored
from surglake.readers.names import fold, tidy
from surglake_schemas.errors import UsageError
from surglake_schemas.records import Dataset
from surglake_schemas.tables import DATASETS, FILE_PHASES, LABEL_HISTORY, PHASE_TABLES, PREDICTIONS, Table


@dataclass(frozen=True)
class Renamed:
    dataset: str
    old: str
    new: str
    videos: int
    """Those whose labels changed."""
    models: list[str]
    """Those that now answer with the new name."""
    models_to_retrain: list[str]
    """Those that learnt two merged phases apart, and so keep both names when they read a video."""


def rename_phase(lake: Lake, dataset: str, old: str, new: str, *, merge: bool = False) -> Renamed:
    """Give a phase a new name or, with `merge`, that of another. The old one stays as an alias."""
    lake.dataset(dataset)
    learnt = {n for b in lake.models.all() if dataset in b.manifest.datasets for n in b.manifest.phases}

    def decide(current: pa.Table) -> tuple[list[Row], list[Key]]:
        before = datasets_in(current)[dataset]
        after = _as_in_files(before, old, new, learnt) or _renamed(before, old, new, merge)
        return [] if after == before else [asdict(after)], []

    lake.rows.transact(DATASETS, decide)
    record = lake.dataset(dataset)
    new = dataset_names([new], record)[new]
    names = {alias: new for alias, phase in record.phase_aliases.items() if phase == new}
    videos = len({v for table in PHASE_TABLES for v in _rename_labels(lake, table, "phase", dataset, names)})
    _rename_labels(lake, FILE_PHASES, "phase", dataset, names)
    _rename_labels(lake, LABEL_HISTORY, "name", dataset, names)
    settle_phases(lake.rows, dataset)
    ours = [
        b.manifest
        for b in lake.models.all()
        if dataset in b.manifest.datasets and new in b.manifest.phases and b.manifest.is_phase_model
    ]
    rename_predictions(lake, {manifest.id: names for manifest in ours})
    split = [manifest.id for manifest in ours if names.keys() & manifest.phases]
    return Renamed(dataset, old, new, videos, [m.id for m in ours if m.id not in split], split)


def _as_in_files(record: Dataset, old: str, new: str, learnt: Set[str]) -> Dataset | None:
    """If the label files have the new name already, only the models that `learnt` the old one change."""
    old = match_names([old], list(learnt))[old]
    spelt = dataset_names([old, new], record)
    if old not in learnt or spelt[old] in record.phases or spelt[new] not in record.phases:
        return None
    new, first_names = spelt[new], dict(record.first_phase_names)
    if new not in learnt:
        first_names[new] = first_names.pop(old, old)
    return _with_alias(record, old, new, first_names)


def _renamed(record: Dataset, old: str, new: str, merge: bool) -> Dataset:
    """Unchanged if `old` has that name already."""
    new = tidy(new)
    if not any(letter.isalnum() for letter in new):
        raise UsageError(f"A phase's name needs a letter or a digit, and {new!r} has none")
    phase, holder = (dataset_names([name], record)[name] for name in (old, new))
    if phase not in record.phases:
        raise UsageError(f"{record.dataset!r} has no phase {old!r} (phases: {', '.join(record.phases)})")
    if phase == new or (phase == holder and fold(old) != fold(phase) == fold(new)):
        return record
    if fold(old) != fold(phase):
        raise UsageError(f"{old!r} is called {phase!r} now: rename that")
    first_names = dict(record.first_phase_names)
    first_name = first_names.pop(phase, phase)
    if holder == phase or holder not in record.phases:
        first_names[new] = first_name
        phases = [new if name == phase else name for name in record.phases]
        added = [new if name == phase else name for name in record.added_phases or ()]
    elif fold(holder) != fold(new):
        raise UsageError(
            f"{new!r} is an earlier name of {holder!r}, which label files and models may still use. "
            "It cannot mean two phases: choose another name"
        )
    elif merge:
        new, phases = holder, [name for name in record.phases if name != phase]
        added = [name for name in record.added_phases or () if name != phase]
    else:
        raise UsageError(
            f"{record.dataset!r} has a phase {holder!r} already. Choose another name or, to make the two "
            "one phase for good, pass the option `merge`"
        )
    return _with_alias(replace(record, phases=phases, added_phases=added or None), phase, new, first_names)


def _with_alias(record: Dataset, old: str, new: str, first_names: Mapping[str, str]) -> Dataset:
    aliases = {alias: new if meant == old else meant for alias, meant in record.phase_aliases.items()}
    return replace(
        record,
        phase_aliases={alias: meant for alias, meant in (aliases | {old: new}).items() if alias != meant},
        first_phase_names={name: first for name, first in first_names.items() if name != first},
    )


def _rename_labels(lake: Lake, table: Table, column: str, dataset: str, names: Mapping[str, str]) -> set[str]:
    """Versions and authors stay, since nobody has judged the video anew. Returns the videos that changed."""
    videos = set()

    def renamed(row: Row) -> Row:
        # The history holds tools too, and one may have a phase's name.
        is_phase = "kind" not in row or any(row["kind"] == kind.name for kind in PHASE_TABLES)
        if not (is_phase and row["dataset"] == dataset and row[column] in names):
            return row
        videos.add(row["video_id"])
        return {**row, column: names[row[column]]}

    lake.rows.update(table, renamed)
    return videos


def rename_predictions(lake: Lake, names: Mapping[str, Mapping[str, str]]) -> None:
    """`names` gives each model's changes. The rows keep their fingerprint, and so stay current."""

    def rewritten(stored: Stored) -> DataFile | None:
        changes, rows = names[stored.slot.maker or ""], stored.read()
        phases = rows["phase"].to_pylist()
        if changes.keys().isdisjoint(phases):
            return None
        columns = {name: rows[name].combine_chunks() for name in rows.column_names}
        return stored.slot.write([columns | {"phase": [changes.get(name, name) for name in phases]}])

    ours = [stored for stored in lake.samples.all(PREDICTIONS) if names.get(stored.slot.maker or "")]
    files = [Stored(stored.slot, (file,)) for stored in ours for file in stored.files]
    pairs = [
        (old.files[0], new) for old, new in zip(files, in_parallel(rewritten, files), strict=True) if new
    ]

    def swap(current: list[DataFile]) -> Change:
        """A video that was predicted again or erased meanwhile must not get its old rows back."""
        paths = {file.path for file in current}
        for old, new in pairs:
            if old.path not in paths and new.path not in paths:
                (lake.root / PREDICTIONS.name / new.path).delete()
        kept = [(old, new) for old, new in pairs if old.path in paths]
        return [new for _, new in kept], [old for old, _ in kept]

    if pairs:
        lake.log(PREDICTIONS).commit(swap)

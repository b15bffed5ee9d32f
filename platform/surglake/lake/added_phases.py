"""The phases that corrections bring to a dataset. Each stays in its list for as long as a label uses it."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace

import pyarrow as pa

from surglake.lake.datasets import datasets_in
from surglake.lake.rows import Key, Row, Rows
from surglake_schemas.errors import UsageError
from surglake_schemas.records import Dataset
from surglake_schemas.tables import DATASETS, FILE_PHASES, PHASE_TABLES


def spell(rows: Rows, dataset: str, names: Sequence[str]) -> dict[str, str]:
    """Each name as the dataset spells it now or, if it is new, as it was first written among `names`."""
    # The readers are slow to import.
    from surglake.readers.names import fold, tidy
    from surglake.readers.vocabulary import MAX_NAMES

    stored = datasets_in(rows.read(DATASETS)).get(dataset, Dataset(dataset, ""))
    known, spellings = stored.phases, {fold(alias): phase for alias, phase in stored.phase_aliases.items()}
    for name in (*known, *map(tidy, names)):
        spellings.setdefault(fold(name), name)
    if len(spellings) > MAX_NAMES:
        raise UsageError(f"A dataset can have at most {MAX_NAMES} phases")
    spelt = {name: name if name in known else spellings[fold(name)] for name in set(names)}
    if not all(spelt.values()):
        raise UsageError("A phase needs a name")
    return spelt


def declare_phases(rows: Rows, dataset: str, names: Sequence[str]) -> None:
    """Add phases that stay in the dataset's list even while no label uses them."""
    spelt = spell(rows, dataset, names)
    _mark(rows, dataset, [spelt[name] for name in names], is_declared=True)


def withdraw_phase(rows: Rows, dataset: str, name: str) -> None:
    """Take a phase that no label uses out of the list. One that the source's files name comes back."""
    if any(len(rows.read(table, dataset=dataset, phase=name)) for table in (*PHASE_TABLES, FILE_PHASES)):
        raise UsageError(f"{name!r} stays, since labels use it")
    _mark(rows, dataset, [name], is_declared=False)
    settle_phases(rows, dataset)


def _mark(rows: Rows, dataset: str, names: Sequence[str], is_declared: bool) -> None:
    def decide(datasets: pa.Table) -> tuple[list[Row], list[Key]]:
        if (old := datasets_in(datasets).get(dataset)) is None:
            return [], []
        phases = list(dict.fromkeys([*old.phases, *names])) if is_declared else old.phases
        added = {*(old.added_phases or ())} - {*names} if is_declared else {*(old.added_phases or ()), *names}
        new = replace(old, phases=phases, added_phases=[name for name in phases if name in added] or None)
        return [] if new == old else [asdict(new)], []

    rows.transact(DATASETS, decide)


def add_phases(rows: Rows, dataset: str, names: Iterable[str]) -> None:
    _change(rows, dataset, list(names), drop_others=False)


def settle_phases(rows: Rows, dataset: str) -> None:
    """Make the added phases those that labels use. Each change is checked: a save may have come meanwhile."""
    changed = True
    while changed:
        columns = (rows.read(table, dataset=dataset)["phase"] for table in PHASE_TABLES)
        in_use = [phase for column in columns for phase in column.unique().to_pylist()]
        changed = _change(rows, dataset, in_use, drop_others=True)


def _change(rows: Rows, dataset: str, used: list[str], drop_others: bool) -> bool:
    def decide(datasets: pa.Table) -> tuple[list[Row], list[Key]]:
        if (old := datasets_in(datasets).get(dataset)) is None:
            return [], []
        new = [name for name in dict.fromkeys(used) if name not in old.phases]
        added = [*(old.added_phases or ()), *new]
        unused = set(added) - set(used) if drop_others else set()
        changed = replace(
            old,
            phases=[name for name in (*old.phases, *new) if name not in unused],
            added_phases=[name for name in added if name not in unused] or None,
        )
        return [asdict(changed)] if new or unused else [], []

    is_due = bool(decide(rows.read(DATASETS))[0])
    if is_due:
        rows.transact(DATASETS, decide)
    return is_due

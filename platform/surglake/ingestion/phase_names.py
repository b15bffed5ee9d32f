"""The setting `phase_names`. A dataset remembers it, and a new name for a stored phase is a rename."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import asdict, replace

import pyarrow as pa

from surglake.ingestion.examination import VideoPlan
from surglake.lake import Lake
from surglake.lake.datasets import datasets_in
from surglake.lake.names import dataset_names, match_names
from surglake.lake.rows import Key, Row
from surglake.readers.collection import Collection
from surglake.readers.names import fold, tidy
from surglake.upkeep.phase_names import rename_phase
from surglake_schemas.records import Dataset, Labels
from surglake_schemas.tables import DATASETS


class PhaseNames:
    def __init__(self, lake: Lake, dataset: Dataset, setting: Mapping[str, str]) -> None:
        self._lake, self._dataset = lake, dataset
        spelt = match_names(setting, dataset.phases)
        self._asked: dict[str, str] = {}
        for old, new in setting.items():
            # A setting from before a rename must not undo it, unless it names the renamed phase itself.
            meant = dataset_names([tidy(new)], dataset)[tidy(new)]
            self._asked[spelt[old]] = tidy(new) if meant == spelt[old] else meant
        self._remembered: dict[str, str] = {}

    @property
    def renames(self) -> dict[str, str]:
        """For the readers: from a name in the files to the phase."""
        return self._dataset.phase_aliases | self._asked

    @property
    def spellings(self) -> list[str]:
        """For the readers: the names to trust."""
        phases = self._dataset.phases
        return [*(new for old, new in self._asked.items() if old in phases), *phases]

    def rename_stored(
        self, collection: Collection, plans: Mapping[str, VideoPlan], dry_run: bool
    ) -> list[str]:
        """Make the rest of the lake agree with the labels that are about to be stored. Returns warnings."""
        if not self._asked:
            return []
        phases, aliases = list(self._dataset.phases), self._dataset.phase_aliases
        used = {i.name for r in collection.recordings.values() if r.phases for i in r.phases.intervals}
        spelt = match_names([*self._asked, *self._asked.values()], list(used))
        asked = {
            old: spelt[new]
            for old, new in self._asked.items()
            if old != spelt[new] and (spelt[new] in used or old in phases)
        }
        if reused := [old for old in asked if spelt[old] in used - {asked[old]}]:
            return [_once(f"{reused[0]!r} still names a phase")]
        stored = self._lake.labels.from_files(self._dataset.dataset)
        elsewhere = {i.name for v, labels in stored.items() if v not in plans for i in labels.phases}
        labelled = {
            i.name for labels in self._lake.labels.read(self._dataset.dataset).values() for i in labels.phases
        }
        replaced, warnings = _replaced_names(stored, plans), []
        for old, new in asked.items():
            # An id is no phase of the dataset, and only its videos' labels show what it stood for.
            before = replaced[new] - used if new not in phases else set()
            phase = old if old in phases else before.pop() if len(before) == 1 else None
            if phase and new in phases and phase in elsewhere:
                warnings.append(_once(f"other videos still have {phase!r} beside {new!r}"))
                continue
            if phase in phases and (phase in labelled or new not in phases):
                verb = "merges {!r} into {!r}" if new in phases else "renames {!r} to {!r}"
                warnings.append(f"phase_names {verb.format(phase, new)} in all labels and models")
                phases = [new if name == phase else name for name in phases]
                if not dry_run:
                    rename_phase(self._lake, self._dataset.dataset, phase, new, merge=True)
            elif (earlier := dataset_names([old], self._dataset)[old]) in set(aliases.values()) - {new}:
                warnings.append(f"{old!r} in label files stood for {earlier!r}, and now stands for {new!r}")
            self._remembered[old] = new
        return warnings

    def remember(self) -> None:
        """So that a later ingest without the setting reads the files the same way."""

        def decide(current: pa.Table) -> tuple[list[Row], list[Key]]:
            old = datasets_in(current)[self._dataset.dataset]
            given = {fold(alias): phase for alias, phase in self._remembered.items()}
            aliases = {alias: given.get(fold(alias), phase) for alias, phase in old.phase_aliases.items()}
            new = replace(old, phase_aliases=aliases | self._remembered)
            return [] if new == old else [asdict(new)], []

        if self._remembered:
            self._lake.rows.transact(DATASETS, decide)


def _once(reason: str) -> str:
    return (
        f"phase_names changes only these files' labels, since {reason}. Models do not follow it, and it is "
        "not remembered: give it at every ingest, or use `surglake datasets rename-phase`"
    )


def _replaced_names(stored: Mapping[str, Labels], plans: Mapping[str, VideoPlan]) -> dict[str, set[str]]:
    """By phase: the names that its very segments have in the lake."""
    replaced = defaultdict(set)
    for video_id, plan in plans.items():
        before = {(i.start_s, i.end_s): i.name for i in stored.get(video_id, Labels()).phases}
        for start_s, end_s, name, _ in plan.labels.phases if plan.labels else ():
            if (start_s, end_s) in before:
                replaced[name].add(before[start_s, end_s])
    return replaced

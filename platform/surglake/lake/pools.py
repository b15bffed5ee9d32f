"""Several datasets as one training set. Their phases, tools and classes meet by name."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from surglake.lake.names import match_names
from surglake_schemas.errors import UsageError
from surglake_schemas.manifest import Role
from surglake_schemas.records import Dataset, Labels
from surglake_schemas.tables import GROUND_TRUTH, SCENE_GRAPHS, TOOL_LABELS

if TYPE_CHECKING:
    from surglake.lake import Lake

Names = dict[str, str]


@dataclass(frozen=True)
class Pool:
    """A pool of one dataset is just that dataset."""

    records: dict[str, Dataset]
    whole: Dataset
    """The first dataset, with the phases and tools that the others add. Each has its first spelling."""
    phase_names: dict[str, Names]
    """By dataset: what `whole` calls each of its phases; `tool_names` is the same for its tools."""
    tool_names: dict[str, Names]

    @classmethod
    def of(cls, lake: "Lake", datasets: Sequence[str]) -> "Pool":
        whole, *others = records = [lake.dataset(name) for name in datasets]
        phase_names = {whole.dataset: {phase: phase for phase in whole.phases}}
        tool_names = {whole.dataset: {tool: tool for tool in whole.tools}}
        for record in others:
            phases = phase_names[record.dataset] = _matched_phases(record, whole)
            tools = tool_names[record.dataset] = match_names(record.tools, whole.tools)
            added = [phase for phase in record.phases if phases[phase] not in whole.phases]
            first_names = {phase: record.first_phase_names.get(phase, phase) for phase in added}
            whole = replace(
                whole,
                phases=[*whole.phases, *added],
                first_phase_names=whole.first_phase_names | first_names,
                tools=list(dict.fromkeys([*whole.tools, *tools.values()])),
            )
        return cls({record.dataset: record for record in records}, whole, phase_names, tool_names)

    def labels(self, lake: "Lake") -> dict[str, dict[str, Labels]]:
        """By dataset and video id, `translated`."""
        return {
            dataset: {v: self.translated(dataset, labels) for v, labels in lake.labels.read(dataset).items()}
            for dataset in self.records
        }

    def translated(self, dataset: str, labels: Labels) -> Labels:
        """In the names of `whole`. A tool that `dataset` does not label is unknown, not absent."""
        if len(self.records) == 1:
            return labels
        tools = self.tool_names[dataset]
        return replace(
            labels.renamed(self.phase_names[dataset]),
            tools=tuple(seen._replace(name=tools.get(seen.name, seen.name)) for seen in labels.tools),
            tool_spans=tuple(span._replace(name=t) for span in labels.tool_spans for t in tools.values()),
            tags=tuple(tag._replace(tool=tools.get(tag.tool, tag.tool)) for tag in labels.tags),
        )

    def check(self, role: Role, inputs: Mapping[str, str], tools_only: bool) -> list[str]:
        """Raises if such a model cannot learn from these datasets as one. Returns any lesser doubts."""
        for dataset, record in self.records.items():
            if TOOL_LABELS.name in inputs and sorted(record.tools) != sorted(self.whole.tools):
                raise UsageError(
                    f"A model that reads tool labels needs the same tools in every dataset, and {dataset!r} "
                    f"lacks {', '.join(sorted({*self.whole.tools} - {*record.tools}))}"
                )
            if inputs.get(SCENE_GRAPHS.name) == GROUND_TRUTH and record.classes != self.whole.classes:
                raise UsageError(
                    f"The masks of {dataset!r} and {self.whole.dataset!r} have different classes or ids. "
                    "To pool them, read the graphs of one segmenter"
                )
        doubts = []
        if role != "segmenter" and not tools_only:
            remedy = "If two names mean one phase, use `surglake datasets rename-phase`"
            doubts += _check_shared("phases", self.phase_names, remedy)
        if role == "backbone":
            doubts += _check_shared("tools", self.tool_names, "If two names mean one tool, spell them alike")
        return doubts

    def class_ids(self, dataset: str) -> list[int]:
        """The id in `whole` of each of this dataset's mask classes."""
        ours, theirs = self.whole.classes, self.records[dataset].classes
        names = list(match_names(theirs, ours).values())
        if sorted(names) != sorted(ours):
            raise UsageError(
                f"{self.whole.dataset!r} and {dataset!r} cannot be pooled: their masks must have the same "
                f"classes, since a mask gives every pixel one, and only one of them has "
                f"{', '.join(sorted(set(names) ^ set(ours)))}"
            )
        return [ours.index(name) for name in names]


def _matched_phases(record: Dataset, whole: Dataset) -> Names:
    """By their names now; or, for a phase that was renamed in one of the two, by its old name."""
    names = match_names(record.phases, whole.phases)
    for phase in (phase for phase in record.phases if names[phase] not in whole.phases):
        former = [alias for alias, meant in record.phase_aliases.items() if meant == phase]
        renamed_there = whole.phase_aliases.get(match_names([phase], list(whole.phase_aliases))[phase])
        candidates = [renamed_there, *match_names(former, whole.phases).values()]
        free = (name for name in candidates if name in whole.phases and name not in names.values())
        names[phase] = next(free, None) or phase
    return names


def _check_shared(what: str, by_dataset: dict[str, Names], remedy: str) -> list[str]:
    earlier: dict[str, set[str]] = {}
    doubts = []
    for dataset, names in by_dataset.items():
        own = set(names.values())
        if len(own) < len(names):
            twins = [name for name, meant in names.items() if list(names.values()).count(meant) > 1]
            raise UsageError(
                f"{dataset!r} cannot be pooled: it has {' and '.join(map(repr, twins))} as different {what}, "
                f"and another dataset has one name for both. {remedy}"
            )
        for other, theirs in earlier.items():
            if own - theirs and theirs - own:
                difference = (
                    f"Only {other!r} has the {what} {', '.join(sorted(theirs - own))}, and only {dataset!r} "
                    f"has {', '.join(sorted(own - theirs))}"
                )
                if 2 * len(own & theirs) < min(len(own), len(theirs)):
                    raise UsageError(f"{difference}: too few are shared to pool them. {remedy}")
                doubts.append(f"{difference}. They are learnt as different {what}. {remedy}")
        earlier[dataset] = own
    return doubts

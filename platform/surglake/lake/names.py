"""Classes meet by name, never by id."""

from collections import Counter
from collections.abc import Iterable, Sequence

from surglake.lake.datasets import phase_aliases
from surglake.readers.names import fold
from surglake_schemas.manifest import Manifest
from surglake_schemas.records import Dataset


def match_names(theirs: Iterable[str], ours: Sequence[str]) -> dict[str, str]:
    """Each of `theirs` as `ours` spells it. One that matches none, or several, stays as it is."""
    counts = Counter(map(fold, ours))
    known = {fold(name): name for name in ours if counts[fold(name)] == 1}
    return {name: known.get(fold(name), name) for name in theirs}


def dataset_names(phases: Iterable[str], dataset: Dataset) -> dict[str, str]:
    """Each of a model's, a file's or a person's `phases` as the dataset spells it now, renames included.

    One that the dataset does not have stays as it is.
    """
    meant = {fold(alias): phase for alias, phase in dataset.phase_aliases.items()}
    return {name: meant.get(fold(name), spelt) for name, spelt in match_names(phases, dataset.phases).items()}


def model_names(manifest: Manifest, dataset: Dataset, datasets: Iterable[Dataset]) -> dict[str, str]:
    """The same for every name that a model's phases have had, and so for all its stored predictions.

    A phase that was renamed in the model's own dataset, one of `datasets`, keeps its old name elsewhere.
    """
    aliases = phase_aliases(manifest, {home.dataset: home for home in datasets})
    spelt = dataset_names([*manifest.phases, *aliases, *aliases.values()], dataset)
    names: dict[str, str] = {}
    former: dict[str, str] = {}
    for phase in manifest.phases:
        current = aliases.get(phase, phase)
        known_as = [phase, current, *(alias for alias, meant in aliases.items() if meant == current)]
        names[phase] = next((spelt[name] for name in known_as if spelt[name] in dataset.phases), current)
        former |= dict.fromkeys(known_as, names[phase])
    return former | names

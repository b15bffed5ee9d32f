"""Classes meet by name, never by id."""

from collections import Counter
from collections.abc import Iterable, Sequence

from surglake.readers.names import fold


def match_names(theirs: Iterable[str], ours: Sequence[str]) -> dict[str, str]:
    """Each of `theirs` as `ours` spells it. One that matches none, or several, stays as it is."""
    counts = Counter(map(fold, ours))
    known = {fold(name): name for name in ours if counts[fold(name)] == 1}
    return {name: known.get(fold(name), name) for name in theirs}

"""Classes meet by name, never by id."""

from collections import Counter
from collections.abc import Iterable, Sequence


def spelling(name: str) -> str:
    """The same for `Clipping & cutting`, `clipping_cutting` and `ClippingCutting`."""
    return "".join(filter(str.isalnum, name.casefold())) or name


def match_names(theirs: Iterable[str], ours: Sequence[str]) -> dict[str, str]:
    """Each of `theirs` as `ours` spells it. One that matches none, or several, stays as it is."""
    counts = Counter(map(spelling, ours))
    known = {spelling(name): name for name in ours if counts[spelling(name)] == 1}
    return {name: known.get(spelling(name), name) for name in theirs}

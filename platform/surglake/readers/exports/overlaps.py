"""An annotation tool lets segments overlap. A moment cannot have two phases, so such a stretch gets none."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise

from surglake_schemas.records import Interval


def resolved(intervals: Sequence[Interval], slack: float) -> tuple[list[Interval], list[Interval]]:
    """Intervals that do not overlap, and the stretches that were contested, each named after two claims.

    An overlap up to `slack` goes to the later segment. A person's segment wins over a model's.
    """
    trimmed = sorted(intervals)
    for position, (one, other) in enumerate(pairwise(trimmed.copy())):
        if one.start_s < other.start_s < one.end_s <= min(other.start_s + slack, other.end_s):
            trimmed[position] = one._replace(end_s=other.start_s)
    if all(one.end_s <= other.start_s for one, other in pairwise(trimmed)):
        return trimmed, []
    changes: dict[float, Counter[Interval]] = defaultdict(Counter)
    for interval in trimmed:
        claim = interval._replace(start_s=0, end_s=0)
        changes[interval.start_s][claim] += 1
        changes[interval.end_s][claim] -= 1
    kept, contested, active = list[Interval](), list[Interval](), Counter[Interval]()
    for start, end in pairwise(sorted(changes)):
        active += changes[start]
        claims = [claim for claim in active if claim.origin != "model"] or list(active)
        names = sorted({claim.name for claim in claims})
        if len(names) == 1:
            _extend(kept, claims[0]._replace(start_s=start, end_s=end))
        elif names:
            _extend(contested, Interval(start, end, f"{names[0]!r} and {names[1]!r}"))
    return kept, contested


def _extend(runs: list[Interval], new: Interval) -> None:
    if runs and (runs[-1].end_s, *runs[-1][2:]) == (new.start_s, *new[2:]):
        new = new._replace(start_s=runs.pop().start_s)
    runs.append(new)

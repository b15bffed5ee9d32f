"""Which labelled videos hold an operation from start to end. Only those show how much time was left."""

from collections import defaultdict
from collections.abc import Iterable
from statistics import median

from surglake.lake.completeness import FILE_GAPS, Gaps
from surglake_schemas.records import Interval, Labels, Video

_EDGE = 0.15
"""The share of an operation within which its first phase usually begins, and its last one ends."""
_NEARLY_ALL, _ENOUGH = 0.8, 2 / 3
"""Of the operations, for a phase to be expected; and of the expected phases, for an operation to be whole."""


def whole_operations(labelled: Iterable[tuple[Video, Labels]]) -> dict[str, Interval]:
    """By `video_key`: from the first label to the last.

    A recording that was started late or cut short may be labelled throughout, so each is compared
    with the rest.
    """
    covered = {
        video.key: phases
        for video, labels in labelled
        if (phases := labels.confirmed.phases) and Gaps.of(phases, video.duration_s).are_within(FILE_GAPS)
    }
    starts: dict[str, dict[str, float]] = defaultdict(dict)
    ends: dict[str, dict[str, float]] = defaultdict(dict)
    for key, phases in covered.items():
        start_s, length_s = phases[0].start_s, phases[-1].end_s - phases[0].start_s
        for phase in phases:
            starts[phase.name].setdefault(key, (phase.start_s - start_s) / length_s)
            ends[phase.name][key] = (phase.end_s - start_s) / length_s
    opening = {name for name, shares in starts.items() if median(shares.values()) <= _EDGE}
    closing = {name for name, shares in ends.items() if median(shares.values()) >= 1 - _EDGE}
    expected = {name for name, shares in starts.items() if len(shares) >= _NEARLY_ALL * len(covered)}
    return {
        key: Interval(phases[0].start_s, phases[-1].end_s)
        for key, phases in covered.items()
        if phases[0].name in opening
        and phases[-1].name in closing
        and len(expected & {phase.name for phase in phases}) >= _ENOUGH * len(expected)
    }

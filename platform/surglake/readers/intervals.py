"""Rows of a label file to intervals: per-sample runs, and segments that must not overlap."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from surglake.run_lengths import Runs
from surglake_schemas.records import Interval

Times = NDArray[np.float64]


def sampling_step(times: Times) -> float:
    """The usual distance between ascending, distinct `times`, free of the rounding in any one of them."""
    gaps = np.diff(times)
    if not len(gaps):
        return 1.0
    usual = np.sort(gaps)[(len(gaps) - 1) // 2]
    return float(gaps[np.abs(gaps - usual) < usual / 2].mean())


def runs(times: Times, names: Sequence[str] | NDArray[np.str_], step: float) -> tuple[Interval, ...]:
    """Each sample lasts until the next, or for one `step` where that is missing. "" names nothing."""
    return tuple(interval for interval in _runs(times, np.asarray(names, object), step) if interval.name)


def spans(times: Times, step: float) -> tuple[Interval, ...]:
    return _runs(times, np.full(len(times), "", object), step)


def _runs(times: Times, names: NDArray[np.object_], step: float) -> tuple[Interval, ...]:
    if not len(times):
        return ()
    touches = np.diff(times) < 1.5 * step
    ends = np.append(np.where(touches, times[1:], times[:-1] + step), times[-1] + step)
    first, after, named = Runs.of(names, breaks=np.append(False, ~touches))
    return tuple(map(Interval, times[first].tolist(), ends[after - 1].tolist(), named.tolist()))


def disjoint(
    segments: Iterable[tuple[Interval, str]], slack: float
) -> tuple[tuple[Interval, ...], list[str]]:
    """Sorted intervals, and the overlaps longer than `slack`. Each segment comes with where it was read."""
    kept: list[Interval] = []
    problems, last_place = [], ""
    for interval, place in sorted(segments):
        if kept and interval.start_s < kept[-1].end_s:
            earlier = kept.pop()
            if earlier.name == interval.name:
                interval = earlier._replace(end_s=max(earlier.end_s, interval.end_s))
            elif earlier.end_s - interval.start_s <= slack and earlier.start_s < interval.start_s:
                kept.append(earlier._replace(end_s=interval.start_s))
            else:
                problems.append(f"{place}: {interval.name!r} overlaps {earlier.name!r} of {last_place}")
                if earlier.end_s > interval.end_s:
                    interval, place = earlier, last_place
        kept.append(interval)
        last_place = place
    return tuple(kept), problems

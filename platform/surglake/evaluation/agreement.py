"""How far two timelines of one video agree, and what most of several say."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from surglake_schemas.records import Interval

Phases = Sequence[Interval]
"""In order of time, and not overlapping."""
_SAME_TIME_S = 1e-6


@dataclass(frozen=True)
class Tally:
    """What the figures are made from. Those of several videos add up."""

    confusion: np.ndarray
    """Samples, by what one and the other says. The last row and column are for no phase."""
    distances_s: np.ndarray
    """From each boundary of either to the other's. Infinite if the other never has that phase."""

    @classmethod
    def total(cls, tallies: Sequence["Tally"]) -> "Tally":
        confusion = np.sum([tally.confusion for tally in tallies], axis=0)
        return cls(confusion, np.concatenate([tally.distances_s for tally in tallies]))


def confusion(one: np.ndarray, other: np.ndarray, phase_count: int) -> np.ndarray:
    """Of two (T,) arrays of phase ids, in which -1 is no phase."""
    size = phase_count + 1
    return np.bincount(one % size * size + other % size, minlength=size * size).reshape(size, size)


def kappa(counts: np.ndarray) -> float | None:
    """Cohen's. It is undefined if both always say one and the same thing, or if there are no samples."""
    total = float(counts.sum())
    by_chance = float(counts.sum(axis=0).astype(float) @ counts.sum(axis=1))
    return (
        (total * float(counts.trace()) - by_chance) / (total**2 - by_chance) if total**2 > by_chance else None
    )


def boundary_distances_s(one: Phases, other: Phases, duration_s: float) -> np.ndarray:
    """From each boundary of either to the nearest place where the other starts, or ends, the same phase."""
    distances = []
    for ours, theirs in ((joined(one), joined(other)), (joined(other), joined(one))):
        edges = defaultdict(list)
        for start_s, end_s, name, _ in theirs:
            edges["start", name].append(start_s)
            edges["end", name].append(end_s)
        for edge, times_s in _boundaries(ours, duration_s).items():
            marks = np.array([-np.inf, *edges[edge], np.inf])
            after = np.searchsorted(marks, times_s)
            distances.append(np.minimum(marks[after] - times_s, times_s - marks[after - 1]))
    return np.concatenate([np.zeros(0), *distances])


def _boundaries(phases: Phases, duration_s: float) -> dict[tuple[str, str], list[float]]:
    """One that ends a phase and starts the next counts once. The video's own ends are nobody's choice."""
    found, starts_s = defaultdict(list), {interval.start_s for interval in phases}
    for start_s, end_s, name, _ in phases:
        if start_s > _SAME_TIME_S:
            found["start", name].append(start_s)
        if end_s not in starts_s and end_s < duration_s - _SAME_TIME_S:
            found["end", name].append(end_s)
    return found


def joined(phases: Phases) -> list[Interval]:
    """Neighbours of one phase, as one."""
    runs: list[Interval] = []
    for interval in phases:
        if runs and runs[-1].name == interval.name and interval.start_s - runs[-1].end_s < _SAME_TIME_S:
            runs[-1] = runs[-1]._replace(end_s=interval.end_s)
        else:
            runs.append(interval)
    return runs


class Dispute(NamedTuple):
    start_s: float
    end_s: float
    said: dict[str, str | None]
    """By annotator: their phase, or None if they left the stretch unlabelled."""


def disputes(annotators: Mapping[str, Phases]) -> list[Dispute]:
    """The stretches on which they do not all say the same."""
    return [
        Dispute(start_s, end_s, dict(zip(annotators, said, strict=True)))
        for start_s, end_s, said in _stretches(annotators.values())
        if len(set(said)) > 1
    ]


def majority(annotators: Mapping[str, Phases]) -> list[Interval]:
    """Each phase wherever more than half of them give it. Elsewhere there is none."""
    won = []
    for start_s, end_s, said in _stretches(annotators.values()):
        ((name, votes),) = Counter(said).most_common(1)
        if name is not None and 2 * votes > len(said):
            won.append(Interval(start_s, end_s, name, "person"))
    return joined(won)


def _stretches(timelines: Collection[Phases]) -> Iterator[tuple[float, float, list[str | None]]]:
    """From each boundary of any timeline to the next: what each says. A model's segments say nothing."""
    runs = [joined([i for i in phases if i.origin != "model"]) for phases in timelines]
    changes: dict[float, dict[int, str | None]] = defaultdict(dict)
    for position, phases in enumerate(runs):
        for start_s, end_s, name, _ in phases:
            changes[start_s][position], changes[end_s][position] = name, None
    said: dict[int, str | None] = dict.fromkeys(range(len(runs)))
    for start_s, end_s in pairwise(sorted(changes)):
        said |= changes[start_s]
        yield start_s, end_s, list(said.values())

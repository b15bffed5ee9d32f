"""Work in pieces that are worth sending to a worker."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]
"""Shaped like the builtin `map`; results may come in any order. Its items are `WorkBatch`s."""


class Costed(Protocol):
    @property
    def cost_s(self) -> float:
        """About how long one core needs."""


Item = TypeVar("Item", bound=Costed)
Result = TypeVar("Result")
_MAX_BATCH_S = 1.0
_MIN_BATCHES = 8


@dataclass
class WorkBatch:
    function: Callable[[Any], Any]
    items: list[Any]
    cost_s: float


def _run(batch: WorkBatch) -> list[Any]:
    return [batch.function(item) for item in batch.items]


def map_in_batches(
    mapper: Mapper, function: Callable[[Item], Result], items: Sequence[Item]
) -> Iterator[Result]:
    """Small items travel together, so that scheduling them does not cost more than doing them."""
    full_s = min(_MAX_BATCH_S, sum(item.cost_s for item in items) / _MIN_BATCHES)
    batches: list[WorkBatch] = []
    for item in items:
        if not batches or batches[-1].cost_s + item.cost_s > full_s:
            batches.append(WorkBatch(function, [], 0.0))
        batches[-1].items.append(item)
        batches[-1].cost_s += item.cost_s
    if batches:
        for results in mapper(_run, batches):
            yield from results

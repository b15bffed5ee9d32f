"""Work in pieces that are worth sending to a worker."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]
"""Shaped like the builtin `map`; results may come in any order. Its items are `Bundle`s."""


class Costed(Protocol):
    @property
    def cost_s(self) -> float:
        """About how long one core needs."""


Item = TypeVar("Item", bound=Costed)
Result = TypeVar("Result")
_MAX_BUNDLE_S = 1.0
_MIN_BUNDLES = 8


@dataclass
class Bundle:
    function: Callable[[Any], Any]
    items: list[Any]
    cost_s: float


def _run(bundle: Bundle) -> list[Any]:
    return [bundle.function(item) for item in bundle.items]


def map_in_bundles(
    mapper: Mapper, function: Callable[[Item], Result], items: Sequence[Item]
) -> Iterator[Result]:
    """Small items travel together, so that scheduling them does not cost more than doing them."""
    full_s = min(_MAX_BUNDLE_S, sum(item.cost_s for item in items) / _MIN_BUNDLES)
    bundles: list[Bundle] = []
    for item in items:
        if not bundles or bundles[-1].cost_s + item.cost_s > full_s:
            bundles.append(Bundle(function, [], 0.0))
        bundles[-1].items.append(item)
        bundles[-1].cost_s += item.cost_s
    if bundles:
        for results in mapper(_run, bundles):
            yield from results

"""Keeping a worker's networks loaded from one task to the next."""

from collections.abc import Callable
from threading import Condition
from typing import Any, TypeVar

from cachetools import LRUCache, cached

from surglake.bundle import Bundle

Part = TypeVar("Part")


# With a condition, threads that ask for a network while it is being built wait for that one.
@cached(
    LRUCache(4),
    key=lambda build, bundle: (build, bundle.folder, bundle.manifest.created_at),
    condition=Condition(),
)
def _load(build: Callable[[Bundle], Any], bundle: Bundle) -> Any:
    return build(bundle)


def loaded(build: Callable[[Bundle], Part], bundle: Bundle) -> Part:
    """`build(bundle)`, once per process."""
    part: Part = _load(build, bundle)
    return part

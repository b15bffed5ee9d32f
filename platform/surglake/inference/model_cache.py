"""Keeping a process's networks loaded from one task or frame to the next."""

from collections.abc import Callable
from threading import Condition
from typing import TypeVar

from cachetools import LRUCache, cached

from surglake.bundle import Bundle

Part = TypeVar("Part")


class ModelCache:
    """Keeps the `size` networks that were used last. Threads that ask for one being built wait for it."""

    def __init__(self, size: int) -> None:
        self._get = cached(
            LRUCache(size),
            key=lambda build, bundle: (build, bundle.folder, bundle.manifest.created_at),
            condition=Condition(),
        )(lambda build, bundle: build(bundle))

    def __call__(self, build: Callable[[Bundle], Part], bundle: Bundle) -> Part:
        """`build(bundle)`, made once."""
        part: Part = self._get(build, bundle)
        return part


loaded = ModelCache(4)
"""For jobs, which work with few models at a time."""

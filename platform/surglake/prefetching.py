"""Working ahead of a consumer on threads, in order, and only so far ahead."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_END: Any = object()


def prefetched(items: Iterator[Item], depth: int = 1) -> Iterator[Item]:
    """A thread makes up to `depth` items while the present one is in use."""
    thread = ThreadPoolExecutor(1)
    try:
        pending = deque(thread.submit(next, items, _END) for _ in range(depth))
        while (item := pending.popleft().result()) is not _END:
            pending.append(thread.submit(next, items, _END))
            yield item
    finally:
        thread.shutdown(cancel_futures=True)


def map_ahead(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int, pool: Executor | None = None
) -> Iterator[Result]:
    """`map`, with `threads` calls under way at once. Unlike `Executor.map`, it takes items as it needs them.

    `pool` is for threads that need setting up. It is shut down at the end.
    """
    workers = pool or ThreadPoolExecutor(threads)
    try:
        for future in prefetched((workers.submit(function, item) for item in items), threads):
            yield future.result()
    finally:
        workers.shutdown(cancel_futures=True)

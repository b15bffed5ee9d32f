"""Batches that form only while the networks are busy, so a lone frame never waits."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

from surglake_schemas.http import Refusal

Item = TypeVar("Item")
Result = TypeVar("Result")


class Batcher(Generic[Item, Result]):
    def __init__(
        self, run: Callable[[list[Item]], Awaitable[Sequence[Result]]], max_size: int, max_running: int
    ) -> None:
        """Beyond `max_running` batches at once, only full ones go: to any replicas that have been added."""
        self._run, self._max_size, self._max_running = run, max_size, max_running
        self._waiting: deque[tuple[Item, asyncio.Future[Result]]] = deque()
        self._running: set[asyncio.Task[None]] = set()

    async def submit(self, item: Item) -> Result:
        future: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        self._waiting.append((item, future))
        if self._may_go(len(self._running)):
            self._running.add(asyncio.create_task(self._drain()))
        return await future

    def _may_go(self, others_running: int) -> bool:
        return len(self._waiting) >= (1 if others_running < self._max_running else self._max_size)

    async def _drain(self) -> None:
        try:
            while self._may_go(len(self._running) - 1):
                taken = [self._waiting.popleft() for _ in range(min(self._max_size, len(self._waiting)))]
                if wanted := [(item, future) for item, future in taken if not future.cancelled()]:
                    await self._answer(wanted)
        finally:
            # Not in a callback, which would run later: an item submitted in between would never be taken.
            self._running.discard(asyncio.current_task())

    async def _answer(self, batch: list[tuple[Item, asyncio.Future[Result]]]) -> None:
        try:
            results = await self._run([item for item, _ in batch])
        except Exception as error:
            if len(batch) > 1 and not isinstance(error, Refusal):
                # One room's frame must not fail the others'.
                for entry in batch:
                    await self._answer([entry])
                return
            for _, future in batch:
                if not future.done():
                    future.set_exception(error)
            return
        for (_, future), result in zip(batch, results, strict=True):
            if not future.done():
                future.set_result(result)

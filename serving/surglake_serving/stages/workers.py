"""How a replica spends its cores."""

import asyncio
import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from surglake.heap import keep_freed_memory
from surglake_schemas.settings.serve import StageName
from surglake_serving.stages.chain import BATCHES_PER_REPLICA

_BACKGROUND_JOBS = 16
_BUSY_FOR_S = 2.0


class Workers:
    """Make it before torch is imported, which reads its settings from the environment.

    An image network gives a lone frame all its threads. When batches overlap, each gets a share: that is
    slower for one frame, and a fifth faster for many.
    """

    def __init__(self, stage: StageName, threads: int) -> None:
        # Threads that spin for long starve the other stages; those that never do wake late for each layer.
        os.environ.update(OMP_NUM_THREADS="1", GOMP_SPINCOUNT="10000")
        keep_freed_memory()
        self._running, self._busy_until = 0, 0.0
        if stage == "background":
            os.environ.update(OMP_NUM_THREADS=str(threads), GOMP_SPINCOUNT="0")
            self._quiet = self._busy = ThreadPoolExecutor(
                _BACKGROUND_JOBS, initializer=os.nice, initargs=(19,)
            )
        elif stage in ("features", "segmentation"):
            share = max(1, threads // BATCHES_PER_REPLICA)
            self._quiet = ThreadPoolExecutor(1, initializer=_use_threads, initargs=(threads,))
            self._busy = ThreadPoolExecutor(BATCHES_PER_REPLICA, initializer=_use_threads, initargs=(share,))
        else:
            self._quiet = self._busy = ThreadPoolExecutor(1)

    async def run(self, job: Callable[[], Any]) -> Any:
        if self._running:
            self._busy_until = time.monotonic() + _BUSY_FOR_S
        pool = self._busy if time.monotonic() < self._busy_until else self._quiet
        self._running += 1
        try:
            return await asyncio.get_running_loop().run_in_executor(pool, job)
        finally:
            self._running -= 1


def _use_threads(count: int) -> None:
    from surglake.models.runtime import use_cores

    use_cores(count)

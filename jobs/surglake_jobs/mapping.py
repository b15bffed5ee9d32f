"""The builtin `map`, run by Ray Data; or on threads, where starting Ray would cost more than it gives."""

import logging
import os
import pickle
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager
from typing import Any, TypeVar

from surglake.heap import keep_freed_memory
from surglake_jobs.cluster import connect, is_at_hand, is_verbose
from surglake_jobs.gpus import cluster_gpus, has_gpu, use_reserved_device
from surglake_jobs.progress import progress_bar

Item = TypeVar("Item")
Result = TypeVar("Result")

SHORT_JOB_S = 120.0
"""Starting a Ray of our own would add more than 15% to a job shorter than this."""
THREADS = min(8, os.cpu_count() or 1)


def job_map(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    label: str,
    uses_torch: bool = False,
    use_gpu: bool = False,
) -> Iterator[Result]:
    """As `ray_map`. With no Ray at hand, work begins on threads, and moves to Ray if it proves to be long."""
    waiting = deque(items)
    if waiting and not (is_at_hand() or (use_gpu and has_gpu())):
        yield from _while_short(function, waiting, label, uses_torch)
    yield from ray_map(function, waiting, label, use_gpu)


def _while_short(
    function: Callable[[Item], Result], waiting: deque[Item], label: str, uses_torch: bool
) -> Iterator[Result]:
    """Takes items from `waiting`, until the rest would take longer than a short job."""
    total, threads = len(waiting), min(THREADS, len(waiting))
    opening: Callable[[int], AbstractContextManager[ThreadPoolExecutor]] = ThreadPoolExecutor
    if uses_torch:
        from surglake.models.runtime import thread_for_each_core as opening
    durations_s: list[float] = []

    def timed(item: Item) -> Result:
        started = time.monotonic()
        result = function(item)
        durations_s.append(time.monotonic() - started)
        return result

    def is_short() -> bool:
        later = durations_s[threads:]  # The first ones load libraries and models.
        return not later or sum(later) / len(later) * len(waiting) / threads < SHORT_JOB_S

    running: set[Future[Result]] = set()
    with opening(threads) as pool, progress_bar(label, total) as show:
        while True:
            while waiting and len(running) < threads and is_short():
                running.add(pool.submit(timed, waiting.popleft()))
            if not running:
                return
            finished, running = wait(running, return_when=FIRST_COMPLETED)
            show(len(durations_s))
            yield from (future.result() for future in finished)


def ray_map(
    function: Callable[[Item], Result], items: Iterable[Item], label: str = "Working", use_gpu: bool = False
) -> Iterator[Result]:
    """Yield `function(item)` in the order they finish. With no items, Ray is not started.

    An item gets one CPU, and with `use_gpu` one GPU if any works. It is run again if its worker dies.
    Items and results travel through the object store: keep them small, and write rows to the lake.
    """
    rows = [{"item": pickle.dumps(item)} for item in items]
    if not rows:
        return
    connect()
    import pyarrow as pa
    import ray.data

    if not is_verbose():
        logging.getLogger("ray.data").setLevel(logging.CRITICAL)

    def run(batch: pa.Table) -> pa.Table:
        keep_freed_memory()
        use_reserved_device()
        results = [pickle.dumps(function(pickle.loads(item))) for item in batch["item"].to_pylist()]
        return pa.table({"result": results})

    class GpuWorker:
        """Unlike a GPU task, it outlives an item, and so keeps its model loaded."""

        def __call__(self, batch: pa.Table) -> pa.Table:
            return run(batch)

    options: dict[str, Any] = {"fn": run}
    if use_gpu and (gpus := cluster_gpus()).count:
        pool = ray.data.ActorPoolStrategy(min_size=1, max_size=gpus.count)
        options = {"fn": GpuWorker, "compute": pool, "num_gpus": 1, **gpus.placement}
    job = ray.data.from_items(rows, override_num_blocks=len(rows)).map_batches(
        batch_size=1, batch_format="pyarrow", num_cpus=1, **options
    )
    with progress_bar(label, len(rows)) as show:
        done = 0
        for bundle in job.iter_internal_ref_bundles():
            for block in ray.get(list(bundle.block_refs)):
                for result in block["result"].to_pylist():
                    done += 1
                    show(done)
                    yield pickle.loads(result)

"""The builtin `map`, run by Ray Data; or on threads, where starting Ray would cost more than it gives."""

import logging
import os
import pickle
import uuid
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager, suppress
from itertools import islice
from operator import attrgetter
from typing import Any, TypeVar

from surglake.heap import keep_freed_memory
from surglake_jobs.capacity import Need, room_for
from surglake_jobs.cluster import connect, is_at_hand, is_external, is_verbose
from surglake_jobs.gpus import Gpus, cluster_gpus, has_gpu, use_reserved_device
from surglake_jobs.nodes import live_nodes
from surglake_jobs.progress import progress_bar
from surglake_schemas.errors import SurglakeError

Item = TypeVar("Item")
Result = TypeVar("Result")

SHORT_JOB_S = 120.0
"""Starting a Ray of our own would add more than 15% to a job shorter than this."""
FRAME_COST_S = 0.025
"""What one core needs for ResNet50 or the light segmenter; in int8, half of it."""
CPU_TASK = Need("task", cpus=1, as_tasks=True)
THREADS = min(8, os.cpu_count() or 1)


def uses_ray(cost_s: float, use_gpu: bool = False) -> bool:
    """The one choice between threads and Ray, made before a job starts. One core would need `cost_s`.

    Work for a GPU always goes to Ray, so that this process never holds a card that a later step needs.
    """
    return is_at_hand() or (use_gpu and has_gpu()) or cost_s / THREADS > SHORT_JOB_S


def job_map(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    label: str,
    uses_torch: bool = False,
    cost_of: Callable[[Item], float] = attrgetter("cost_s"),
) -> Iterator[Result]:
    """As `ray_map` for CPUs, or the same on threads."""
    listed = list(items)
    if uses_ray(sum(map(cost_of, listed))):
        return ray_map(function, listed, label)
    return _thread_map(function, listed, label, uses_torch) if listed else iter(())


def _thread_map(
    function: Callable[[Item], Result], items: list[Item], label: str, uses_torch: bool
) -> Iterator[Result]:
    threads, waiting = min(THREADS, len(items)), iter(items)
    opening: Callable[[int], AbstractContextManager[ThreadPoolExecutor]] = ThreadPoolExecutor
    if uses_torch:
        from surglake.models.runtime import thread_for_each_core as opening
    with opening(threads) as pool, progress_bar(label, len(items)) as show:
        running, done = {pool.submit(function, item) for item in islice(waiting, threads)}, 0
        while running:
            finished, running = wait(running, return_when=FIRST_COMPLETED)
            running |= {pool.submit(function, item) for item in islice(waiting, len(finished))}
            show(done := done + len(finished))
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

    quiet_ray_data()

    def run(batch: pa.Table) -> pa.Table:
        keep_freed_memory()
        use_reserved_device()
        results = [pickle.dumps(function(pickle.loads(item))) for item in batch["item"].to_pylist()]
        return pa.table({"item": results})

    class GpuWorker:
        """Unlike a GPU task, it outlives an item, and so keeps its model loaded."""

        def __call__(self, batch: pa.Table) -> pa.Table:
            return run(batch)

    gpus = cluster_gpus() if use_gpu else Gpus()
    options: dict[str, Any] = {"fn": run}
    if gpus.count:
        pool = ray.data.ActorPoolStrategy(**gpu_pool_sizes(gpus, len(rows)))
        options = {"fn": GpuWorker, "compute": pool, "num_gpus": 1, **gpus.placement}
    need = Need("worker", cpus=1, gpus=1) if gpus.count else CPU_TASK
    with room_for(label, need), ending_actors() as ours, progress_bar(label, len(rows)) as show:
        job = ray.data.from_items(rows, override_num_blocks=len(rows)).map_batches(
            batch_size=1, batch_format="pyarrow", num_cpus=1, **options, **(ours if gpus.count else {})
        )
        for done, result in enumerate(finished_items(job), 1):
            show(done)
            yield result


def gpu_pool_sizes(gpus: Gpus, items: int) -> dict[str, int]:
    """It starts on the cards that are free. On a cluster it goes on to those that are freed, or that join."""
    most = items if is_external() else min(gpus.count, items)
    return {"min_size": 1, "initial_size": max(1, min(free_cards(gpus), most)), "max_size": most}


def free_cards(gpus: Gpus) -> int:
    return sum(int(node.free_gpus) for node in live_nodes() if node.id in gpus.by_node)


@contextmanager
def ending_actors() -> Iterator[dict[str, Any]]:
    """Yields options for `map_batches`. The actors that it starts with them are killed as the block ends.

    Ray Data leaves them to the garbage collector, so after an error they would keep their GPUs.
    """
    import ray

    names: list[str] = []

    def named() -> dict[str, str]:
        names.append(uuid.uuid4().hex)
        return {"name": names[-1]}

    warnings.filterwarnings("ignore", "`ray_remote_args(_fn)?` is deprecated")  # Ray's version is pinned.
    try:
        yield {"ray_remote_args_fn": named}
    finally:
        for name in names:
            with suppress(ValueError):  # It has ended already.
                ray.kill(ray.get_actor(name))


def quiet_ray_data() -> None:
    if not is_verbose():
        from ray.data._internal.execution.operators.actor_pool_map_operator import ActorPoolMapOperator

        logging.getLogger("ray.data").setLevel(logging.CRITICAL)
        # Given these by reference, Ray's core prints a false alarm that actors may fail to restart.
        for name, value in (
            ("_data_context_ref", "data_context"),
            ("_map_transformer_ref", "_map_transformer"),
        ):
            setattr(ActorPoolMapOperator, name, property(attrgetter(value)))


def finished_items(job: Any) -> Iterator[Any]:
    """Run a dataset whose column `item` is pickled. A worker's `SurglakeError` is raised here as it was."""
    import ray
    from ray.exceptions import RayTaskError

    job.context.raise_original_map_exception = True
    try:
        for bundle in job.iter_internal_ref_bundles():
            for block in ray.get(list(bundle.block_refs)):
                yield from map(pickle.loads, block["item"].to_pylist())
    except RayTaskError as error:
        if isinstance(error.cause, SurglakeError):
            raise error.cause from None
        raise

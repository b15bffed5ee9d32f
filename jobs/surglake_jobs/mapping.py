"""The builtin `map`, run by Ray Data."""

import logging
import pickle
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from surglake_jobs.cluster import connect, is_verbose
from surglake_jobs.progress import progress_bar

Item = TypeVar("Item")
Result = TypeVar("Result")


def ray_map(
    function: Callable[[Item], Result], items: Iterable[Item], label: str = "Working", use_gpu: bool = False
) -> Iterator[Result]:
    """Yield `function(item)` in the order they finish. With no items, Ray is not started.

    An item gets one CPU, and with `use_gpu` one GPU if the cluster has any. It is run again if its worker
    dies. Items and results travel through the object store: keep them small, and write rows to the lake.
    """
    rows = [{"item": pickle.dumps(item)} for item in items]
    if not rows:
        return
    resources = connect()
    import pyarrow as pa
    import ray.data

    if not is_verbose():
        logging.getLogger("ray.data").setLevel(logging.CRITICAL)

    def run(batch: pa.Table) -> pa.Table:
        results = [pickle.dumps(function(pickle.loads(item))) for item in batch["item"].to_pylist()]
        return pa.table({"result": results})

    class GpuWorker:
        """Unlike a GPU task, it outlives an item, and so keeps its model loaded."""

        def __call__(self, batch: pa.Table) -> pa.Table:
            return run(batch)

    options: dict[str, Any] = {"fn": run}
    if use_gpu and resources.gpus:
        pool = ray.data.ActorPoolStrategy(min_size=1, max_size=resources.gpus)
        options = {"fn": GpuWorker, "compute": pool, "num_gpus": 1}
    job = ray.data.from_items(rows, override_num_blocks=len(rows)).map_batches(
        batch_size=None, batch_format="pyarrow", num_cpus=1, **options
    )
    with progress_bar(label, len(rows)) as show:
        done = 0
        for bundle in job.iter_internal_ref_bundles():
            for block in ray.get(list(bundle.block_refs)):
                for result in block["result"].to_pylist():
                    done += 1
                    show(done)
                    yield pickle.loads(result)

"""A share of a GPU for as long as one analysis lasts. Between analyses, the server holds none for them."""

import logging
from collections.abc import Callable
from typing import Any

import ray
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from surglake.heap import keep_freed_memory
from surglake_jobs.gpus import use_reserved_device

_PATIENCE_S = 3
_log = logging.getLogger("surglake.serving")


def on_borrowed_gpu(
    share: float, labels: dict[str, str] | None, there: Callable[[], Any], here: Callable[[], Any]
) -> Any:
    """`there()`, in a process that ends with it and so gives the card's memory back; or else `here()`."""
    loan = ray.util.placement_group([{"GPU": share}], bundle_label_selector=[labels] if labels else None)
    try:
        if loan.wait(_PATIENCE_S):
            task = ray.remote(num_cpus=0, num_gpus=share, max_calls=1)(_run)
            return ray.get(
                task.options(scheduling_strategy=PlacementGroupSchedulingStrategy(loan)).remote(there)
            )
    finally:
        ray.util.remove_placement_group(loan)
    _log.warning("No GPU has a share of %g free: this analysis runs on the CPU", share)
    return here()


def _run(job: Callable[[], Any]) -> Any:
    keep_freed_memory()
    use_reserved_device()
    return job()

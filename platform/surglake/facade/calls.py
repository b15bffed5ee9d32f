"""What every function of the facade shares: its arguments' plain forms, and how a call begins and ends."""

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from threading import RLock
from typing import Any

from surglake.devices import DEVICE_VARIABLE
from surglake.lake import Lake
from surglake_jobs.cluster import leaving_ray_as_found, restored_environment
from surglake_jobs.gpus import use_device
from surglake_schemas.errors import UsageError
from surglake_schemas.settings.base import merge, nested, read_overrides

PlainPath = str | os.PathLike[str]

_one_at_a_time = RLock()
"""A process has one connection to Ray, and one choice of device."""


@contextmanager
def call(lake: Lake | PlainPath | None, device: str | None = None, workers: int = 1) -> Iterator[Lake]:
    """Yields the lake, and afterwards leaves the caller's process as it was."""
    if workers < 1:
        raise UsageError(f"The option `workers` must be at least 1, not {workers}")
    with _one_at_a_time, restored_environment(DEVICE_VARIABLE), leaving_ray_as_found(), _own_random_numbers():
        if device is not None:
            use_device(device)
        yield lake if isinstance(lake, Lake) else Lake(lake)


def _own_random_numbers() -> AbstractContextManager[Any]:
    """Building a network draws from torch's generator, and registering a pretrained one seeds it."""
    torch = sys.modules.get("torch")
    return torch.random.fork_rng(devices=[]) if torch else nullcontext()


def overrides_of(config: PlainPath | None, settings: Mapping[str, Any] | None) -> dict[str, Any]:
    if not isinstance(settings, Mapping | None):
        raise UsageError(f'The settings must be a dict, such as {{"seed": 1}}, not {settings!r}')
    from_file = read_overrides(None if config is None else Path(config).expanduser())
    return merge(from_file, *(nested(key, value) for key, value in (settings or {}).items()))


def names_of(given: str | Sequence[str]) -> tuple[str, ...]:
    """One name may come without a list around it."""
    return (given,) if isinstance(given, str) else tuple(given)

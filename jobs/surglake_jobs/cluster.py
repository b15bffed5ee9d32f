"""Reaching Ray: the cluster named by RAY_ADDRESS, or else a private one that ends with this process."""

import atexit
import logging
import os
import secrets
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from surglake.devices import usable_gpus
from surglake.lake import Lake
from surglake_schemas.errors import UsageError

_EMBEDDED_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    # Otherwise Ray swaps 127.0.0.1 for the LAN address.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    # Some Ray processes listen on every interface whatever they are told.
    "RAY_AUTH_MODE": "token",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
}
_DEFAULTS = {
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.2",
    "RAY_CHDIR_TO_TRIAL_DIR": "0",  # A relative path in a setting must mean the same on a worker.
    "RAY_DISABLE_DOCKER_CPU_WARNING": "1",
}
_MOST_CPUS_PER_WORKER = 16
_QUIET = {"RAY_DATA_DISABLE_PROGRESS_BARS": "1", "RAY_SCHEDULER_EVENTS": "0"}


@dataclass(frozen=True)
class Resources:
    node_cpus: tuple[int, ...]

    @property
    def cpus(self) -> int:
        return sum(self.node_cpus)

    def cpus_for_each(self, workers: int) -> int:
        """The most that each of `workers` can reserve and still all fit on the nodes, within reason."""
        fitting = (
            n for n in range(_MOST_CPUS_PER_WORKER, 1, -1) if sum(c // n for c in self.node_cpus) >= workers
        )
        return next(fitting, 1)


def is_external() -> bool:
    """`ray job submit` sets RAY_ADDRESS too."""
    return os.environ.get("RAY_ADDRESS", "local") not in ("", "local")


def is_at_hand() -> bool:
    """Whether this process has a Ray already, or was told to use one: RAY_ADDRESS=local means our own."""
    return bool(os.environ.get("RAY_ADDRESS") or _start.cache_info().currsize)


def is_embedded() -> bool:
    """Whether this process has started a Ray of its own."""
    return bool(_start.cache_info().currsize) and _start()


def shares_folders() -> bool:
    """Whether a local path means the same folder on every worker."""
    return not is_external() or os.environ.get("SURGLAKE_SHARED_LAKE") == "1"


def is_verbose() -> bool:
    return logging.getLogger("surglake").isEnabledFor(logging.DEBUG)


def check_reachable(lake: Lake) -> None:
    """Workers on other machines would each write to a folder of their own."""
    if lake.root.is_local and not shares_folders():
        raise UsageError(
            f"The cluster's workers cannot see the local folder {lake.root}. Use --lake s3://bucket/prefix, "
            "or set SURGLAKE_SHARED_LAKE=1 if every node mounts it at this path"
        )


def connect() -> Resources:
    """Start or join Ray, once. Call it before importing Ray, which reads its settings on import."""
    _start()
    import ray

    return Resources(tuple(int(node["Resources"].get("CPU", 0)) for node in ray.nodes() if node["Alive"]))


@cache
def _start() -> bool:
    """Whether the Ray is our own."""
    for name, value in {**_DEFAULTS, **({} if is_verbose() else _QUIET)}.items():
        os.environ.setdefault(name, value)
    if not is_external():
        os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
        os.environ.update(_EMBEDDED_ENVIRONMENT)
    import ray

    level = logging.INFO if is_verbose() else logging.CRITICAL
    if ray.is_initialized():
        return False
    # Ray prints notices to stdout whatever it is told, where they would corrupt a result.
    show = ray._private.worker.print_worker_logs
    ray._private.worker.print_worker_logs = lambda data, _, *more: (
        is_verbose() and show(data, sys.stderr, *more)
    )
    if is_external():
        ray.init(logging_level=level, log_to_driver=is_verbose())
        return False

    # Ray's socket paths must fit in 107 bytes, which rules out a long TMPDIR.
    scratch = Path(tempfile.mkdtemp(prefix="surglake-", dir="/tmp"))
    atexit.register(_stop, scratch)
    home = Path.home()
    os.environ.setdefault("XDG_CACHE_HOME", str(home / ".cache"))
    # Ray would count cards that torch cannot use, and a Mac's, which Ray Train then takes for CUDA.
    cards = usable_gpus()
    with _inherited(HOME=str(_private_home(scratch / "home", home)), **_showing_only(cards)):
        ray.init(
            address="local",
            num_gpus=len(cards),
            include_dashboard=False,
            logging_level=level,
            log_to_driver=is_verbose(),
            _temp_dir=str(scratch),
        )
    return True


@contextmanager
def _inherited(**variables: str) -> Iterator[None]:
    """Environment variables for the processes that start meanwhile."""
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update(before)


def _showing_only(cards: list[int]) -> dict[str, str]:
    """Ray hands out the first visible cards. Torch numbers them within those that the user left visible."""
    if not cards:
        return {}
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return {
        "CUDA_VISIBLE_DEVICES": ",".join(visible.split(",")[card] if visible else str(card) for card in cards)
    }


def _private_home(folder: Path, home: Path) -> Path:
    """A Ray head asks cloud metadata addresses where it is, unless its home holds this file.

    Workers inherit that home, so it links to all that is in the user's: credentials, caches, packages.
    """
    folder.mkdir()
    (folder / "ray_bootstrap_config.yaml").write_text("{}\n")
    for entry in home.glob("*"):
        if not (folder / entry.name).exists():
            (folder / entry.name).symlink_to(entry)
    return folder


def _stop(scratch: Path) -> None:
    import ray

    ray.shutdown()
    if not is_verbose():
        shutil.rmtree(scratch, ignore_errors=True)

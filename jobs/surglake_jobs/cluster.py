"""Reaching Ray: the one that the caller started, the one that RAY_ADDRESS names, or else a private one."""

import atexit
import importlib
import logging
import os
import secrets
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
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
    "RAY_worker_niceness": "0",  # Ray would rank its workers below every other program on the machine.
}
_QUIET = {"RAY_DATA_DISABLE_PROGRESS_BARS": "1", "RAY_SCHEDULER_EVENTS": "0"}

_connection = ExitStack()
"""Closing it undoes this process's own `ray.init`."""
_connected_to: str | None = None
"""`embedded` or `address`, while that lasts."""


@dataclass(frozen=True)
class Resources:
    cpus: int


def is_external() -> bool:
    """Whether workers may be on other machines. `ray job submit` sets RAY_ADDRESS too."""
    if _has_address() or not is_callers():
        return _has_address()
    import ray
    from ray.util.client import ray as client

    if client.is_connected():
        raise UsageError("Ray Data does not run over Ray Client (ray://): use `ray job submit` instead")
    here = ray.get_runtime_context().get_node_id()
    return any(node["Alive"] and node["NodeID"] != here for node in ray.nodes())


def is_callers() -> bool:
    """Whether the program that calls us has run `ray.init` itself."""
    return _connected_to is None and _is_initialized()


def is_at_hand() -> bool:
    """Whether this process has a Ray already, or was told to use one: RAY_ADDRESS=local means our own."""
    return bool(os.environ.get("RAY_ADDRESS")) or _is_initialized()


def is_embedded() -> bool:
    """Whether this process has started a Ray of its own."""
    return _connected_to == "embedded"


def _has_address() -> bool:
    return os.environ.get("RAY_ADDRESS", "local") not in ("", "local")


def _is_initialized() -> bool:
    """Without importing Ray, which is slow."""
    if "ray" not in sys.modules:
        return False
    import ray

    return ray.is_initialized()


def shares_folders() -> bool:
    """Whether a local path means the same folder on every worker."""
    return not is_external() or os.environ.get("SURGLAKE_SHARED_LAKE") == "1"


def is_verbose() -> bool:
    return logging.getLogger("surglake").isEnabledFor(logging.DEBUG)


def check_reachable(lake: Lake) -> None:
    """Workers on other machines would each write to a folder of their own."""
    if lake.root.is_local and not shares_folders():
        raise UsageError(
            f"The cluster's workers cannot see the local folder {lake.root}. Keep the lake on s3://, "
            "or set SURGLAKE_SHARED_LAKE=1 if every node mounts it at this path"
        )


def connect() -> Resources:
    """Start or join Ray, unless this process has one. Call it before importing Ray's libraries."""
    for name, value in {**_DEFAULTS, **({} if is_verbose() else _QUIET)}.items():
        os.environ.setdefault(name, value)
    if not _is_initialized():
        _start()
    import ray

    return Resources(sum(int(node["Resources"].get("CPU", 0)) for node in ray.nodes() if node["Alive"]))


@contextmanager
def leaving_ray_as_found() -> Iterator[None]:
    """A Ray that starts meanwhile ends with the block, so that the caller can still start one."""
    had_ray = _is_initialized()
    levels = {logger: logger.level for logger in map(logging.getLogger, ("ray", "ray.data", "ray.train"))}
    try:
        with restored_environment(*_DEFAULTS, *_QUIET, *_EMBEDDED_ENVIRONMENT, "RAY_AUTH_TOKEN"):
            yield
    finally:
        if not had_ray and _connected_to:
            _connection.close()
            _reread_environment()
        for logger, level in levels.items():
            logger.setLevel(level)


def _start() -> None:
    global _connected_to
    _connection.close()
    if not _has_address():
        os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
        os.environ.update(_EMBEDDED_ENVIRONMENT)
        if "ray" in sys.modules:
            _reread_environment()
    import ray

    level = logging.INFO if is_verbose() else logging.CRITICAL
    # Ray prints notices to stdout whatever it is told, where they would corrupt a result.
    show = ray._private.worker.print_worker_logs
    ray._private.worker.print_worker_logs = lambda data, _, *more: (
        is_verbose() and show(data, sys.stderr, *more)
    )
    _connection.callback(setattr, ray._private.worker, "print_worker_logs", show)
    atexit.register(_connection.close)
    if _has_address():
        _connected_to = "address"
        _connection.callback(_disconnect)
        ray.init(logging_level=level, log_to_driver=is_verbose())
        return

    # Ray's socket paths must fit in 107 bytes, which rules out a long TMPDIR.
    scratch = Path(tempfile.mkdtemp(prefix="surglake-", dir="/tmp"))
    if not is_verbose():
        _connection.callback(shutil.rmtree, scratch, ignore_errors=True)
    _connected_to = "embedded"
    _connection.callback(_disconnect)
    home = Path.home()
    os.environ.setdefault("XDG_CACHE_HOME", str(home / ".cache"))
    # Ray would count cards that torch cannot use, and a Mac's, which Ray Train then takes for CUDA.
    cards = usable_gpus()
    inherited = {"HOME": str(_private_home(scratch / "home", home)), **_showing_only(cards)}
    with restored_environment(*inherited):
        os.environ.update(inherited)
        ray.init(
            address="local",
            num_gpus=len(cards),
            include_dashboard=False,
            logging_level=level,
            log_to_driver=is_verbose(),
            _temp_dir=str(scratch),
        )


def _disconnect() -> None:
    global _connected_to
    import ray

    ray.shutdown()
    _connected_to = None


def _reread_environment() -> None:
    """Ray reads its settings on import. Without this, a notebook's `import ray` would undo our safeguards."""
    from ray._private import ray_constants
    from ray._raylet import AuthenticationTokenLoader, Config  # type: ignore[attr-defined]

    importlib.reload(ray_constants)
    Config.initialize("")
    AuthenticationTokenLoader.instance().reset_cache()


@contextmanager
def restored_environment(*names: str) -> Iterator[None]:
    """Afterwards, these variables are as they were."""
    before = {name: os.environ[name] for name in names if name in os.environ}
    try:
        yield
    finally:
        for name in names:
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

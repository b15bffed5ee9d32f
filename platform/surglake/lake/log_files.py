"""A Delta log as the files that it is made of: commits, and checkpoints that sum them up."""

import json
import re
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from surglake.lake.parquet import read_parquet
from surglake.storage import File, Location
from surglake_schemas.errors import DamageError

LOG_FOLDER = "_delta_log"
LAST_CHECKPOINT = "_last_checkpoint"
Action = dict[str, Any]
"""One line of a commit, as the Delta protocol spells it."""
Item = TypeVar("Item")
Result = TypeVar("Result")

_COMMIT = re.compile(r"\d{20}\.json")
_CHECKPOINT = re.compile(r"\d{20}\.checkpoint\.parquet")


def in_parallel(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """A long history is thousands of small requests."""
    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(function, items))


def commit_file(table: Location, version: int) -> Location:
    return table / LOG_FOLDER / f"{version:020d}.json"


def files_of_version(table: Location, version: int) -> list[Location]:
    """All that a commit may write."""
    folder = table / LOG_FOLDER
    return [
        commit_file(table, version),
        folder / f"{version:020d}.checkpoint.parquet",
        folder / LAST_CHECKPOINT,
    ]


def entries(table: Location) -> tuple[dict[int, File], dict[int, File]]:
    """The commits and the checkpoints, by version, oldest first."""
    files = (table / LOG_FOLDER).walk()
    commits, checkpoints = (
        {int(file.location.name[:20]): file for file in files if kind.fullmatch(file.location.name)}
        for kind in (_COMMIT, _CHECKPOINT)
    )
    return commits, checkpoints


def first_version(table: Location) -> int:
    """The oldest that the log can still tell. An erasure cuts off its beginning."""
    commits, checkpoints = entries(table)
    return 0 if 0 in commits else min(checkpoints, default=0)


def read_actions(file: Location) -> list[Action]:
    """Of a commit or a checkpoint."""
    if file.suffix == ".parquet":
        return read_parquet(file).to_pylist(maps_as_pydicts="lossy")
    try:
        actions = [json.loads(line) for line in file.read_bytes().splitlines() if line]
    except (FileNotFoundError, ValueError):
        actions = []
    if not actions or not all(isinstance(action, dict) for action in actions):
        raise DamageError(f"{file} is missing or cannot be read")
    return actions


def broken_entries(table: Location) -> list[Location]:
    """The commits and checkpoints that are missing, empty or unreadable."""

    def is_broken(file: Location) -> bool:
        try:
            read_actions(file)
        except DamageError:
            return True
        return False

    commits, checkpoints = entries(table)
    versions = range(first_version(table), max([*commits, *checkpoints], default=-1) + 1)
    files = [
        *(commit_file(table, version) for version in versions),
        *(f.location for f in checkpoints.values()),
    ]
    broken = [file for file, is_so in zip(files, in_parallel(is_broken, files), strict=True) if is_so]
    first = first_version(table) if broken else 0  # An erasure may have cut them off meanwhile.
    return [file for file in broken if int(file.name[:20]) >= first]

"""A table's past: which versions held which files, and how an erasure changes them all the same."""

import io
import json
import re
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.parquet as pq

from surglake.lake.delta import Log
from surglake.lake.parquet import read_parquet
from surglake.storage import File

LOG_FOLDER = "_delta_log"
Add = dict[str, Any]
"""An `add` action, as the Delta protocol spells it."""
Item = TypeVar("Item")
Result = TypeVar("Result")

_COMMIT = re.compile(r"\d{20}\.json")
_CHECKPOINT = re.compile(r"\d{20}\.checkpoint\.parquet")


@dataclass
class Life:
    """A file belongs to the versions from `added` up to, but not including, `removed`."""

    added: int
    removed: int | None = None
    removed_at_s: float = 0.0


def in_parallel(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """A long history is thousands of small requests."""
    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(function, items))


def data_files(log: Log) -> dict[str, File]:
    """By path, all that the table's folder holds: current, superseded and never committed."""
    found = {file.location.uri.removeprefix(f"{log.location}/"): file for file in log.location.walk()}
    return {path: file for path, file in found.items() if not path.startswith(f"{LOG_FOLDER}/")}


def lives(log: Log) -> dict[str, Life]:
    """By path, each file that any version has held."""
    commits = [file for file in (log.location / LOG_FOLDER).walk() if _COMMIT.fullmatch(file.location.name)]
    found: dict[str, Life] = {}
    for commit, actions in zip(commits, in_parallel(_read_commit, commits), strict=True):
        version = int(commit.location.stem)
        for action in actions:
            if add := action.get("add"):
                found.setdefault(add["path"], Life(version)).removed = None
            elif (remove := action.get("remove")) and (life := found.get(remove["path"])):
                life.removed, life.removed_at_s = version, remove["deletionTimestamp"] / 1000
    return found


def rewrite_log(log: Log, edit: Callable[[Add], Add | None]) -> None:
    """Change or drop `add` actions in every commit and checkpoint. Versions keep their numbers.

    Removals stay, so a reader that already holds an old version still learns that the file is gone.
    """

    def edited(actions: list[dict[str, Any]]) -> list[dict[str, Any]]:
        pairs = ((action, action.get("add") and edit(action["add"])) for action in actions)
        return [
            {**action, "add": add} if add else action for action, add in pairs if add or not action.get("add")
        ]

    def rewrite(file: File) -> None:
        if _COMMIT.fullmatch(file.location.name):
            before = _read_commit(file)
            if (after := edited(before)) != before:
                file.location.write_bytes("".join(f"{json.dumps(action)}\n" for action in after).encode())
        elif _CHECKPOINT.fullmatch(file.location.name):
            table = read_parquet(file.location)
            before = table.to_pylist()
            if (after := edited(before)) != before:
                (folder / "_last_checkpoint").delete()  # Only a hint, and its counts would be wrong.
                file.location.write_bytes(same_size(pa.Table.from_pylist(after, table.schema), file.size))
        elif file.location.name != "_last_checkpoint":
            file.location.delete()  # What a killed writer left, or another engine's summary of the log.

    folder = log.location / LOG_FOLDER
    in_parallel(rewrite, folder.walk())


def same_size(rows: pa.Table, size: int) -> bytes:
    """Parquet padded to `size`, because readers find the footer by the size that they were once told."""
    written = io.BytesIO()
    pq.write_table(rows, written, compression="zstd", write_statistics=False, store_schema=False)
    content = written.getvalue()
    footer = len(content) - 8 - int.from_bytes(content[-8:-4], "little")
    return content[:footer] + bytes(max(size - len(content), 0)) + content[footer:]


def _read_commit(file: File) -> list[dict[str, Any]]:
    return [json.loads(line) for line in file.location.read_bytes().splitlines() if line]

"""A table's past: which versions held which files, and how to give that past up."""

from collections.abc import Collection
from dataclasses import dataclass

from surglake.lake.delta import Log
from surglake.lake.log_files import (
    LAST_CHECKPOINT,
    LOG_FOLDER,
    Action,
    entries,
    first_version,
    in_parallel,
    read_actions,
)
from surglake.storage import File


@dataclass
class VersionSpan:
    """A file belongs to the versions from `added` up to, but not including, `removed`."""

    added: int
    removed: int | None = None
    removed_at_s: float = 0.0

    def covers(self, version: int) -> bool:
        return self.added <= version and (self.removed is None or version < self.removed)


def data_files(log: Log) -> dict[str, File]:
    """By path, all that the table's folder holds: current, superseded and never committed."""
    found = {file.location.uri.removeprefix(f"{log.location}/"): file for file in log.location.walk()}
    return {path: file for path, file in found.items() if not path.startswith(f"{LOG_FOLDER}/")}


def version_spans(log: Log) -> dict[str, VersionSpan]:
    """By path, each file that any version has held, as far back as the log goes."""
    commits, checkpoints = entries(log.location)
    first = first_version(log.location)
    told = {version: file for version, file in commits.items() if version >= first}
    if first:
        told[first] = checkpoints[first]
    found: dict[str, VersionSpan] = {}
    for version, actions in sorted(zip(told, _read_all(told.values()), strict=True)):
        for action in actions:
            if add := action.get("add"):
                found.setdefault(add["path"], VersionSpan(version)).removed = None
            elif (remove := action.get("remove")) and (span := found.get(remove["path"])):
                span.removed, span.removed_at_s = version, remove["deletionTimestamp"] / 1000
    return found


def whole_versions(log: Log, versions: Collection[int]) -> set[int]:
    """Those of `versions` that can still be read."""
    if not versions:
        return set()
    first, present = first_version(log.location), data_files(log)
    gone = [span for path, span in version_spans(log).items() if path not in present]
    return {v for v in versions if v >= first and not any(span.covers(v) for span in gone)}


def logged_partitions(log: Log) -> dict[str, dict[str, str]]:
    """By path, the partition values that any entry of the log gives a file. They name its video."""
    commits, checkpoints = entries(log.location)
    actions = (action for found in _read_all([*commits.values(), *checkpoints.values()]) for action in found)
    return {a["add"]["path"]: a["add"]["partitionValues"] for a in actions if a.get("add")}


def cut_off_past(log: Log) -> None:
    """Delete the log up to now, as Delta's own clean-up does. No file is changed, and versions keep counting.

    One commit stays in front of the new checkpoint. Asked for an earlier date, delta-rs takes the oldest
    commit there is: it then fails on that one, where it would otherwise give today's table without a word.
    """
    folder = log.location / LOG_FOLDER
    listed = {file.location for file in folder.walk()}
    log.fence()
    oldest_commit = log.version()
    log.fence()
    only_checkpoint = log.checkpoint()
    assert oldest_commit is not None and only_checkpoint is not None
    commits, checkpoints = entries(log.location)
    known = {folder / LAST_CHECKPOINT, *(f.location for f in (*commits.values(), *checkpoints.values()))}
    # In this order the log is whole at every moment, from a later and later start.
    for files in (
        [file.location for version, file in commits.items() if version == 0],
        [file.location for version, file in checkpoints.items() if version < only_checkpoint],
        [file.location for version, file in commits.items() if version < oldest_commit],
        listed - known,  # What a killed writer left, or another engine's summary of the log.
    ):
        in_parallel(lambda file: file.delete(), files)


def _read_all(files: Collection[File]) -> list[list[Action]]:
    return in_parallel(lambda file: read_actions(file.location), files)

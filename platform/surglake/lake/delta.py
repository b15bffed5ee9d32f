"""Delta logs: which files a table holds, and commits that succeed only on the version that was read."""

import json
import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from urllib.parse import unquote

import pyarrow as pa
from deltalake import CommitProperties, DeltaTable
from deltalake.exceptions import CommitFailedError, DeltaError, TableNotFoundError
from deltalake.transaction import AddAction, RemoveAction
from tenacity import retry, retry_if_exception_type, stop_after_delay, wait_random_exponential

from surglake.storage import Location
from surglake_schemas.errors import StorageError, SurglakeError, UsageError
from surglake_schemas.tables import FORMAT_VERSION, SampleTable, Table

_FORMAT_KEY = "surglake.formatVersion"
_PROPERTIES = {
    _FORMAT_KEY: str(FORMAT_VERSION),
    # Models pin table versions, which must outlive Delta's 30-day default.
    "delta.logRetentionDuration": "interval 36500 days",
    "delta.deletedFileRetentionDuration": "interval 36500 days",
    "delta.checkpointInterval": "20",
}


@dataclass(frozen=True)
class DataFile:
    path: str
    """Relative to its table."""
    size: int
    rows: int
    partition: Mapping[str, str] = field(default_factory=dict)


Change = tuple[Sequence[DataFile], Sequence[DataFile]]
"""The files to add, and those to remove."""


class Log:
    """One table's log. It is read again, incrementally, on every use."""

    def __init__(self, root: Location, table: Table) -> None:
        self.table = table
        self.location = root / table.name
        self._partitions = list(table.partitions) if isinstance(table, SampleTable) else []
        self._lock = threading.RLock()
        self._delta: DeltaTable | None = None
        self._opened_with: dict[str, str] | None = None
        self._listing: tuple[int, list[DataFile]] = (-1, [])

    def version(self) -> int | None:
        """None before the first commit."""
        with self._held():
            delta = self._latest()
            return None if delta is None else delta.version()

    def files(self, version: int | None = None) -> list[DataFile]:
        with self._held():
            delta = self._latest()
            if version is not None:
                newest = -1 if delta is None else delta.version()
                if not 0 <= version <= newest:
                    known = "it is empty" if delta is None else f"it has 0 to {newest}"
                    raise UsageError(f"Table {self.table.name} has no version {version}: {known}")
                return self._still_there(self._list(self.open(version)), version)
            if delta is None:
                return []
            if self._listing[0] != delta.version():
                self._listing = (delta.version(), self._list(delta))
            return self._listing[1]

    @retry(
        retry=retry_if_exception_type(CommitFailedError),
        wait=wait_random_exponential(0.02, max=2),
        stop=stop_after_delay(300),
        reraise=True,
    )
    def commit(self, decide: Callable[[list[DataFile]], Change]) -> None:
        """Apply `decide(current files)` atomically. If another writer gets in first, it is asked again."""
        if not self.location.is_local:
            self.location.bucket.require_conditional_put(self.location.parent.prefix)
        with self._held():
            if self._latest() is None:
                self._create()
            added, removed = decide(self.files())
            if not added and not removed:
                return
            assert self._delta is not None
            if self._delta.version() != self._listing[0]:
                raise CommitFailedError("the table moved on while the change was being decided")
            now_ms = int(time.time() * 1000)
            actions: list[AddAction | RemoveAction] = [
                AddAction(f.path, f.size, f.partition, now_ms, True, json.dumps({"numRecords": f.rows}))
                for f in added
            ]
            # With no partition values, a removal does not name its video, and can stay after an erasure.
            actions += [RemoveAction(file.path, True, now_ms, size=file.size) for file in removed]
            self._delta.create_write_transaction(
                actions,
                mode="append",
                schema=self._delta.schema(),
                partition_by=self._partitions,
                # delta-rs would otherwise rebase the commit, and two first writes would both land.
                commit_properties=CommitProperties(max_commit_retries=0),
            )

    def checkpoint(self) -> None:
        """Sum the log up, so that the next reader starts here."""
        with self._held():
            if (delta := self._latest()) is not None:
                delta.create_checkpoint()

    def open(self, version: int | None = None) -> DeltaTable:
        delta = DeltaTable(self.location.url, version=version, storage_options=self._options())
        written_as = int(delta.metadata().configuration.get(_FORMAT_KEY, 0))
        if not 1 <= written_as <= FORMAT_VERSION:
            cause = "by a newer surglake: upgrade this one" if written_as else "by another program"
            raise SurglakeError(f"{self.location} was written {cause}")
        return delta

    @contextmanager
    def _held(self) -> Iterator[None]:
        with self._lock:
            try:
                yield
            except CommitFailedError:
                raise
            except (DeltaError, OSError) as error:
                self._delta = None
                # delta-rs draws its chain of causes in colour, over many lines.
                causes = re.sub(r"\s*\x1b\[\d+m↳\x1b\[0m", ":", str(error)).strip()
                raise StorageError(f"Cannot use the table {self.location}: {causes}") from error

    def _options(self) -> dict[str, str] | None:
        return None if self.location.is_local else self.location.bucket.delta_options()

    def _latest(self) -> DeltaTable | None:
        if (options := self._options()) != self._opened_with:
            self._delta, self._opened_with = None, options  # A handle keeps the keys it was opened with.
        if self._delta is not None:
            self._delta.update_incremental()
        elif (self.location / "_delta_log").exists():
            try:
                self._delta = self.open()
            except TableNotFoundError:
                return None
        return self._delta

    def _create(self) -> None:
        self.location.make_folder()
        try:
            DeltaTable.create(
                self.location.url,
                self.table.schema,
                mode="ignore",
                partition_by=self._partitions,
                configuration=_PROPERTIES,
                storage_options=self._options(),
                raise_if_key_not_exists=False,
                commit_properties=CommitProperties(max_commit_retries=0),
            )
        except DeltaError:
            if self._latest() is None:  # Otherwise another writer made it at the same moment.
                raise

    def _still_there(self, files: list[DataFile], version: int) -> list[DataFile]:
        present = {file.location for file in self.location.walk()}
        if any(self.location / file.path not in present for file in files):
            raise UsageError(
                f"Version {version} of {self.table.name} is gone: `surglake optimize --keep-days` cleared it"
            )
        return files

    def _list(self, delta: DeltaTable) -> list[DataFile]:
        actions = pa.table(delta.get_add_actions(flatten=True))
        if not len(actions):
            return []
        names = ["path", "size_bytes", "num_records", *(f"partition.{name}" for name in self._partitions)]
        return [
            DataFile(unquote(path), size, rows, dict(zip(self._partitions, values, strict=True)))
            for path, size, rows, *values in zip(*(actions[name].to_pylist() for name in names), strict=True)
        ]

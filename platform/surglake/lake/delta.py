"""Delta logs: which files a table holds, and commits that succeed only on the version that was read."""

import json
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from urllib.parse import unquote

import pyarrow as pa
from deltalake import CommitProperties, DeltaTable
from deltalake.exceptions import CommitFailedError, DeltaError, TableNotFoundError
from deltalake.transaction import AddAction, RemoveAction
from tenacity import retry, retry_if_exception_type, stop_after_delay, wait_random_exponential

from surglake import s3
from surglake.storage import Location
from surglake_schemas.errors import SurglakeError, UsageError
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
        self._listing: tuple[int, list[DataFile]] = (-1, [])

    def version(self) -> int | None:
        """None before the first commit."""
        with self._lock:
            delta = self._latest()
            return None if delta is None else delta.version()

    def files(self, version: int | None = None) -> list[DataFile]:
        with self._lock:
            delta = self._latest()
            if version is not None:
                newest = -1 if delta is None else delta.version()
                if not 0 <= version <= newest:
                    known = "it is empty" if delta is None else f"it has 0 to {newest}"
                    raise UsageError(f"Table {self.table.name} has no version {version}: {known}")
                return self._list(self.open(version))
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
        with self._lock:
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
            actions += [
                RemoveAction(f.path, True, now_ms, size=f.size, partition_values=f.partition) for f in removed
            ]
            self._delta.create_write_transaction(
                actions,
                mode="append",
                schema=self._delta.schema(),
                partition_by=self._partitions,
                # delta-rs would otherwise rebase the commit, and two first writes would both land.
                commit_properties=CommitProperties(max_commit_retries=0),
            )

    def open(self, version: int | None = None) -> DeltaTable:
        delta = DeltaTable(self.location.url, version=version, storage_options=self._options())
        written_as = int(delta.metadata().configuration.get(_FORMAT_KEY, 0))
        if not 1 <= written_as <= FORMAT_VERSION:
            cause = "by a newer surglake: upgrade this one" if written_as else "by another program"
            raise SurglakeError(f"{self.location} was written {cause}")
        return delta

    def _options(self) -> dict[str, str] | None:
        return None if self.location.is_local else s3.delta_options()

    def _latest(self) -> DeltaTable | None:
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

    def _list(self, delta: DeltaTable) -> list[DataFile]:
        actions = pa.table(delta.get_add_actions(flatten=True))
        if not len(actions):
            return []
        names = ["path", "size_bytes", "num_records", *(f"partition.{name}" for name in self._partitions)]
        return [
            DataFile(unquote(path), size, rows, dict(zip(self._partitions, values, strict=True)))
            for path, size, rows, *values in zip(*(actions[name].to_pylist() for name in names), strict=True)
        ]

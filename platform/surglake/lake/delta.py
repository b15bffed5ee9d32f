"""Delta logs: which files a table holds, and commits that succeed only on the version that was read."""

import json
import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import TypeVar
from urllib.parse import unquote

import pyarrow as pa
from deltalake import CommitProperties, DeltaTable, Schema
from deltalake.exceptions import CommitFailedError, DeltaError, TableNotFoundError
from deltalake.transaction import AddAction, RemoveAction
from tenacity import retry, retry_if_exception_type, stop_after_delay, wait_random_exponential

from surglake.lake.log_files import LOG_FOLDER, broken_entries, commit_file, files_of_version, first_version
from surglake.storage import Location
from surglake_schemas.errors import DamageError, StorageError, SurglakeError, UsageError
from surglake_schemas.tables import FORMAT_VERSION, SampleTable, Table

_FORMAT_KEY = "surglake.formatVersion"
_PROPERTIES = {
    _FORMAT_KEY: str(FORMAT_VERSION),
    # Models pin table versions, which must outlive Delta's 30-day default.
    "delta.logRetentionDuration": "interval 36500 days",
    "delta.deletedFileRetentionDuration": "interval 36500 days",
    "delta.checkpointInterval": "20",
}
# delta-rs would otherwise rebase a commit, and two first writes would both land.
_NO_REBASE = CommitProperties(max_commit_retries=0)


class VersionGone(UsageError):
    """The table had this version once."""


@dataclass(frozen=True)
class DataFile:
    path: str
    """Relative to its table."""
    size: int
    rows: int
    partition: Mapping[str, str] = field(default_factory=dict)


Change = tuple[Sequence[DataFile], Sequence[DataFile]]
"""The files to add, and those to remove."""


Result = TypeVar("Result")


class Log:
    """One table's log. It is read again, incrementally, on every use."""

    def __init__(self, root: Location, table: Table) -> None:
        self.table = table
        self.location = root / table.name
        self._partitions = list(table.partitions) if isinstance(table, SampleTable) else []
        self._lock = threading.RLock()
        self._delta: DeltaTable | None = None
        self._opened_with: dict[str, str] | None = None
        self._checked_version = -1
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
                return self._past_files(version, -1 if delta is None else delta.version())
            if delta is None:
                return []
            if self._listing[0] != delta.version():
                self._listing = (delta.version(), self._list(delta))
            return self._listing[1]

    def read(self, load: Callable[[list[DataFile]], Result]) -> Result:
        """`load(current files)`. An erasure may delete them meanwhile, and it then gets the new ones."""
        while True:
            files = self.files()
            try:
                return load(files)
            except DamageError:
                if self.files() == files:
                    raise

    @retry(
        retry=retry_if_exception_type(CommitFailedError),
        wait=wait_random_exponential(0.02, max=2),
        stop=stop_after_delay(300),
        reraise=True,
    )
    def commit(self, decide: Callable[[list[DataFile]], Change], even_if_empty: bool = False) -> None:
        """Apply `decide(current files)` atomically. If another writer gets in first, it is asked again."""
        self._try_store()
        with self._held():
            delta = self._latest() or self._create()
            files = self.files()
            version = self._listing[0]
            try:
                added, removed = decide(files)
            except (DamageError, FileNotFoundError):
                self._require_version(version)
                raise
            if not (added or removed or even_if_empty):
                return
            if delta is not self._delta or delta.version() != version or self._add_columns(delta):
                raise CommitFailedError("the table moved on while the change was being decided")
            now_ms = int(time.time() * 1000)
            actions: list[AddAction | RemoveAction] = [
                AddAction(f.path, f.size, f.partition, now_ms, True, json.dumps({"numRecords": f.rows}))
                for f in added
            ]
            # With no partition values, a removal does not name its video, and can stay after an erasure.
            actions += [RemoveAction(file.path, True, now_ms, size=file.size) for file in removed]
            delta.create_write_transaction(
                actions,
                mode="append",
                schema=delta.schema(),
                partition_by=self._partitions,
                commit_properties=_NO_REBASE,
            )
            self._sync(version + 1)

    def fence(self) -> None:
        """An empty commit: every change that was decided before it must be decided again."""
        self.commit(lambda _: ([], []), even_if_empty=True)

    def checkpoint(self) -> int | None:
        """Sum the log up, so that the next reader starts here. Returns the version."""
        self._try_store()
        with self._held():
            if (delta := self._latest()) is None:
                return None
            delta.create_checkpoint()
            self._sync(delta.version())
            return delta.version()

    def open(self, version: int | None = None) -> DeltaTable:
        return DeltaTable(self.location.url, version=version, storage_options=self._options())

    def close(self) -> None:
        """Forget what has been read. The next use reads the log afresh."""
        with self._lock:
            self._delta, self._checked_version, self._listing = None, -1, (-1, [])

    @contextmanager
    def _held(self) -> Iterator[None]:
        with self._lock:
            try:
                yield
            except CommitFailedError:
                raise
            except (DeltaError, OSError) as error:
                self.close()
                raise self._explained(error) from error

    def _explained(self, error: Exception) -> SurglakeError:
        if self.location.lacks_hard_links():
            return SurglakeError(
                f"The disk that holds {self.location.parent} has no hard links, which Delta commits need "
                "(exFAT and some network shares lack them): keep the lake on another disk, or on S3"
            )
        with suppress(OSError):
            if isinstance(error, DeltaError) and (broken := broken_entries(self.location)):
                return DamageError(f"{broken[0]} is missing or cannot be read")
        # delta-rs draws its chain of causes in colour, over many lines.
        causes = re.sub(r"\s*\x1b\[\d+m↳\x1b\[0m", ":", str(error)).strip()
        return StorageError(f"Cannot use the table {self.location}: {causes}")

    def _try_store(self) -> None:
        """Before a write, for it decides the options."""
        if not self.location.is_local:
            self.location.bucket.require_conditional_put(self.location.parent.prefix)

    def _options(self) -> dict[str, str] | None:
        return None if self.location.is_local else self.location.bucket.delta_options()

    def _latest(self) -> DeltaTable | None:
        if (options := self._options()) != self._opened_with:
            self._delta, self._opened_with = None, options  # A handle keeps the keys it was opened with.
        try:
            self._refresh()
        except (DeltaError, FileNotFoundError):
            self.close()  # An erasure may have cut the log off while it was being read.
            self._refresh()
        if self._delta is not None and self._delta.version() != self._checked_version:
            self._check(self._delta)
            self._checked_version = self._delta.version()
        return self._delta

    def _refresh(self) -> None:
        if self._delta is not None:
            self._delta.update_incremental()
        elif (self.location / LOG_FOLDER).exists():
            with suppress(TableNotFoundError):
                self._delta = self.open()

    def _check(self, delta: DeltaTable) -> None:
        written_as = int(delta.metadata().configuration.get(_FORMAT_KEY, 0))
        if not written_as:
            raise SurglakeError(f"{self.location} was written by another program")
        if written_as > FORMAT_VERSION or _columns(delta) - set(self.table.schema.names):
            raise SurglakeError(f"{self.location} was written by a newer surglake: upgrade this one")
        # delta-rs takes an empty file for a commit that changed nothing.
        if not (newest := commit_file(self.location, delta.version())).stat().size:
            self.close()
            raise DamageError(f"{newest} is empty")

    def _require_version(self, version: int) -> None:
        if self.version() != version:
            raise CommitFailedError("the table moved on while the change was being decided")

    def _create(self) -> DeltaTable:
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
                commit_properties=_NO_REBASE,
            )
        except DeltaError:
            if self._latest() is None:  # Otherwise another writer made it at the same moment.
                raise
        self._sync(0)
        (self.location / LOG_FOLDER).sync()
        delta = self._latest()
        assert delta is not None
        return delta

    def _add_columns(self, delta: DeltaTable) -> bool:
        """Bring a table of an earlier release up to this one's columns. False if it has them all."""
        present = _columns(delta)
        if not (absent := [column for column in self.table.schema if column.name not in present]):
            return False
        # The format comes first: an earlier release then refuses the table, and cannot drop the columns.
        delta.alter.set_table_properties(_PROPERTIES, raise_if_not_exists=False, commit_properties=_NO_REBASE)
        self._sync(delta.version())
        delta.alter.add_columns(Schema.from_arrow(pa.schema(absent)).fields, commit_properties=_NO_REBASE)
        self._sync(delta.version())
        return True

    def _sync(self, version: int) -> None:
        """delta-rs leaves its files in the page cache, where a power cut would empty them."""
        for file in files_of_version(self.location, version):
            with suppress(FileNotFoundError):
                file.sync()

    def _past_files(self, version: int, newest: int) -> list[DataFile]:
        if not 0 <= version <= newest:
            known = "it is empty" if newest < 0 else f"it has 0 to {newest}"
            raise UsageError(f"Table {self.table.name} has no version {version}: {known}")
        if version >= first_version(self.location):
            files = self._list(self.open(version))
            present = {file.location for file in self.location.walk()}
            if all(self.location / file.path in present for file in files):
                return files
        raise VersionGone(
            f"Version {version} of {self.table.name} is gone: `surglake erase` or "
            "`surglake optimize --keep-days` cleared it"
        )

    def _list(self, delta: DeltaTable) -> list[DataFile]:
        actions = pa.table(delta.get_add_actions(flatten=True))
        if not len(actions):
            return []
        names = ["path", "size_bytes", "num_records", *(f"partition.{name}" for name in self._partitions)]
        return [
            DataFile(unquote(path), size, rows, dict(zip(self._partitions, values, strict=True)))
            for path, size, rows, *values in zip(*(actions[name].to_pylist() for name in names), strict=True)
        ]


def _columns(delta: DeltaTable) -> set[str]:
    return {column.name for column in delta.schema().fields}

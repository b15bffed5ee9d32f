"""Working on a lake that cannot be written. What a job makes goes to a temporary folder."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryDirectory

from surglake.lake import Lake
from surglake.lake.registry import Registry
from surglake.lake.rows import Rows
from surglake.lake.samples import Samples, Stored
from surglake.storage import Location
from surglake_schemas.errors import StorageError
from surglake_schemas.tables import FAILURES, MODEL_EVENTS, MODELS, TABLES, SampleTable


def is_read_only(lake: Lake) -> bool:
    if lake.root.is_local:
        folders = (folder.path for folder in (lake.root, *(lake.root / name for name in TABLES)))
        return any(os.path.exists(path) and not os.access(path, os.W_OK) for path in folders)
    lake.datasets()  # A store that is down must not pass for one that refuses writes.
    try:
        lake.root.bucket.require_conditional_put(lake.root.prefix)
    except StorageError:
        return True
    return False


@contextmanager
def scratch_over(lake: Lake) -> Iterator[Lake]:
    """It reads as `lake` does, and takes new samples and imported models until it is closed."""
    with TemporaryDirectory(prefix="surglake-") as folder:
        yield _ScratchLake(lake, Lake(folder))


class _ScratchLake(Lake):
    def __init__(self, base: Lake, scratch: Lake) -> None:
        super().__init__(base.root)
        for table in (MODELS, MODEL_EVENTS, FAILURES):
            scratch.rows.replace(table, base.rows.read(table).to_pylist())
            self._logs[table.name] = scratch.log(table)
        self.samples = _LayeredSamples(base, scratch)
        self.models = _LayeredRegistry(base, scratch, self.rows)


class _LayeredSamples(Samples):
    def __init__(self, base: Lake, scratch: Lake) -> None:
        super().__init__(scratch.root, scratch.log, lambda _: None)
        self._base = base.samples

    def all(self, table: SampleTable, version: int | None = None) -> list[Stored]:
        layers = (*self._base.all(table, version), *super().all(table))
        return list({(s.slot.dataset, s.slot.video_id, s.slot.maker): s for s in layers}.values())


class _LayeredRegistry(Registry):
    def __init__(self, base: Lake, scratch: Lake, rows: Rows) -> None:
        super().__init__(scratch.root, rows)
        self._held = {folder: base.root / folder for folder in base.rows.read(MODELS)["folder"].to_pylist()}

    def _located(self, folder: str) -> Location:
        return self._held.get(folder) or super()._located(folder)

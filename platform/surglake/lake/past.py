"""A table as it once was."""

from functools import cached_property

from surglake.lake.delta import DataFile, Log
from surglake.storage import Location
from surglake_schemas.tables import Table


class PastLog(Log):
    """For reading only."""

    def __init__(self, root: Location, table: Table, version: int) -> None:
        super().__init__(root, table)
        self._version = version

    @cached_property
    def _files(self) -> list[DataFile]:
        return super().files(self._version)

    def files(self, version: int | None = None) -> list[DataFile]:
        return self._files if version is None else super().files(version)

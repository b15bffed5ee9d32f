"""What has been erased from a lake, and may not come back."""

from collections.abc import Iterable
from dataclasses import dataclass

import pyarrow as pa

from surglake.lake.delta import Log
from surglake.lake.rows import Row, Rows
from surglake.storage import Location
from surglake_schemas.errors import ErasedError
from surglake_schemas.records import video_key
from surglake_schemas.tables import ERASURES


@dataclass(frozen=True)
class Erased:
    digests: frozenset[str]
    """Content hashes, and the `video_key` of ids."""
    ids: frozenset[str]
    """The keys that are banned outright. Format 1 let another video take an erased id, and that one stays."""

    @classmethod
    def of(cls, erasures: pa.Table) -> "Erased":
        ids = erasures.filter(erasures["bans_id"])
        return cls(
            frozenset(erasures["content_hash"].to_pylist()), frozenset(ids["content_hash"].to_pylist())
        )

    def refuse(self, rows: Iterable[Row]) -> None:
        if any(map(self.covers, rows)):
            raise ErasedError("A video was erased while this job was at work on it: run the job again")

    def covers(self, row: Row) -> bool:
        """Whether a row, or the partition of a file, is of an erased video.

        A room's name stays free for its next recording, so a recording is known by its fingerprint.
        """
        if not self.digests:
            return False
        if row.get("video_id") and video_key(row["dataset"], row["video_id"]) in self.ids:
            return True
        return row.get("status") != "failed" and any(
            row.get(column) in self.digests for column in ("content_hash", "fingerprint")
        )


def read_erased(root: Location) -> Erased:
    """For a worker, which has no lake open."""
    return Erased.of(Rows(lambda table: Log(root, table), lambda _: None).read(ERASURES))

"""What has been erased from a lake, and may not come back."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from surglake_schemas.records import video_key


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

    def covers(self, row: Mapping[str, Any]) -> bool:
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

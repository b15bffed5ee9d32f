"""An edited timeline: whether it can be stored, and whose each of its segments is."""

from collections.abc import Sequence
from itertools import pairwise

from surglake.lake.label_versions import Version
from surglake.lake.rows import Row
from surglake_schemas.errors import UsageError
from surglake_schemas.records import Interval


def checked(phases: Sequence[Interval]) -> list[Interval]:
    """In order of time."""
    edited = sorted(phases)
    if not edited:
        raise UsageError("A correction needs at least one labelled segment")
    if not all(0 <= i.start_s < i.end_s for i in edited):
        raise UsageError("Every segment must start at 0 s or later, and end after it starts")
    for earlier, later in pairwise(edited):
        if later.start_s < earlier.end_s:
            raise UsageError(f"{earlier.name!r} and {later.name!r} overlap at {later.start_s:g} s")
    return edited


def with_authors(edited: Sequence[Interval], base: Version) -> list[Row]:
    """Rows for `edited`. One that the edit left alone is `base`'s own, with its origin, author and date."""
    starting_at = {row["start_s"]: row for row in base.segments}
    rows: list[Row] = []
    for start_s, end_s, name, origin in edited:
        # The page joins neighbours of one phase, so a segment may stand for several rows.
        same, reached_s = [], start_s
        while reached_s < end_s and (row := starting_at.get(reached_s)):
            if (row["name"], row["origin"] == "model") != (name, origin == "model"):
                break
            same.append(row)
            reached_s = row["end_s"]
        changed = Interval(start_s, end_s, name, "model" if origin == "model" else "person")
        rows += same if reached_s == end_s else [changed._asdict()]
    return rows

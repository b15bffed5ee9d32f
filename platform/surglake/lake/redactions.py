"""What has been blanked for good. It is recorded by content, so it holds under any id and in any dataset."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import astuple
from datetime import UTC, datetime
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from surglake.lake.rows import Key, Row
from surglake.video.hiding import Hiding
from surglake_schemas.records import fingerprint
from surglake_schemas.tables import REDACTIONS

if TYPE_CHECKING:
    from surglake.lake import Lake


def read_redactions(lake: "Lake", content_hash: str | None = None) -> dict[str, tuple[Hiding, ...]]:
    """By content hash, in the order in which they are carried out."""
    found: dict[str, tuple[Hiding, ...]] = defaultdict(tuple)
    for row in lake.rows.read(REDACTIONS, content_hash=content_hash).sort_by("position").to_pylist():
        stretches, rectangles = (tuple(map(tuple, row[name])) for name in ("stretches", "rectangles"))
        found[row["content_hash"]] += (Hiding(stretches, row["surround"], False, rectangles),)
    return dict(found)


def add_redaction(lake: "Lake", content_hash: str, blanked: Hiding) -> None:
    def decide(current: pa.Table) -> tuple[list[Row], list[Key]]:
        earlier = current.filter(pc.field("content_hash") == content_hash).to_pylist()
        parts = {name: getattr(blanked, name) for name in ("surround", "stretches", "rectangles")}
        new = {"content_hash": content_hash, "position": len(earlier), "redacted_at": datetime.now(UTC)}
        return [*earlier, new | parts], []

    lake.rows.transact(REDACTIONS, decide)


def redacted_fingerprint(made_from: str, redactions: Iterable[Hiding]) -> str:
    """One step for each, so that `redact` and a later ingest arrive at the same."""
    for redaction in redactions:
        stretches, surround, _, rectangles = astuple(redaction)
        made_from = fingerprint(made_from, stretches, surround, rectangles)
    return made_from


def redacted_jpegs(
    jpegs: Sequence[bytes], times_s: Sequence[float], redactions: Iterable[Hiding], quality: int
) -> list[bytes]:
    for redaction in redactions:
        jpegs = [redaction.jpeg(jpeg, time_s, quality) for jpeg, time_s in zip(jpegs, times_s, strict=True)]
    return list(jpegs)

"""The record of each erasure. It says who did it, why and how much went, but not whose it was."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from datetime import datetime

import pyarrow as pa
import pyarrow.compute as pc

from surglake.lake import Lake
from surglake_schemas.records import fingerprint, patient_key
from surglake_schemas.tables import ERASURES, RECEIPTS


@dataclass(frozen=True)
class Receipt:
    receipt: str
    erased_at: datetime
    operator: str
    reason: str | None
    videos: int
    recordings: int
    models: list[str]
    """Those that learnt from what was erased. They stay until they are removed."""
    uploads: int | None = None
    files_deleted: int | None = None
    files_searched: int | None = None
    traces: int | None = None
    """Files in which the final search still found something. Null if the erasure broke off."""

    def save(self, lake: Lake) -> None:
        lake.rows.replace(RECEIPTS, [asdict(self)])


def patient_mark(patient: str) -> str:
    """By this a later erasure knows that there was one. It bans nothing, nor does `recording_mark`."""
    return fingerprint("patient", patient_key(patient), None)


def recording_mark(video_id: str) -> str:
    return fingerprint("recording", video_id, None)


def when_erased(lake: Lake, digests: Iterable[str]) -> str | None:
    """In words, for the latest erasure of any of them."""
    bans = lake.rows.read(ERASURES)
    found = bans.filter(pc.is_in(bans["content_hash"], pa.array(list(digests), pa.string())))
    if not len(found):
        return None
    [last] = found.sort_by("erased_at")[-1:].to_pylist()
    when = f"on {last['erased_at']:%Y-%m-%d at %H:%M} UTC"
    receipts = lake.rows.read(RECEIPTS, receipt=last["receipt"] or "").to_pylist()
    return f"{when} by {receipts[0]['operator']} (receipt {last['receipt']})" if receipts else when

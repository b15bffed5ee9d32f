"""Signatures of the lake's videos, by which a copy is known after it has been encoded again."""

from contextlib import suppress

import pyarrow as pa

from surglake.lake import Lake
from surglake.lake.footage import footage_groups
from surglake.lake.log_files import in_parallel
from surglake.lake.rows import Key, Row
from surglake.lake.samples import Stored
from surglake.video.signature import SHORTEST_S, Gallery, sample_indices, shelves, sign
from surglake_schemas.errors import DamageError
from surglake_schemas.records import Video
from surglake_schemas.tables import FRAMES, SIGNATURES


def sign_new_videos(lake: Lake) -> bool:
    """Take the signature of each video that has none. True if one of them shows another's footage."""
    signed = footage_groups(lake)
    unsigned = (video for video in lake.videos() if video.content_hash not in signed)
    filmed = [v for v in unsigned if v.max_short_side_px and v.fps and (v.duration_s or 0) >= SHORTEST_S]
    if not filmed:
        return False
    frames = {(s.slot.dataset, s.slot.video_id, s.fingerprint): s for s in lake.samples.all(FRAMES)}
    found = {v.content_hash: (v, frames.get((v.dataset, v.video_id, v.fingerprint or ""))) for v in filmed}
    new = [row for row in in_parallel(lambda pair: _signed(*pair), found.values()) if row]

    def decide(current: pa.Table) -> tuple[list[Row], list[Key]]:
        taken = {*current["content_hash"].to_pylist(), *lake.erased().digests}
        return _grouped(current.to_pylist(), [row for row in new if row["content_hash"] not in taken]), []

    if new:
        lake.rows.transact(SIGNATURES, decide)
    return any(digest != group for digest, group in footage_groups(lake).items() if digest not in signed)


def _signed(video: Video, frames: Stored | None) -> Row | None:
    if frames and video.duration_s and video.fps:
        with suppress(DamageError):  # It is signed once its frames have been mended.
            signature = sign(frames.take("jpeg", sample_indices(video.duration_s, video.fps, len(frames))))
            return {
                "content_hash": video.content_hash,
                "duration_s": video.duration_s,
                "signature": signature,
            }
    return None


def _grouped(old: list[Row], new: list[Row]) -> list[Row]:
    """Each new row joins the footage of a row that it is like, among those of about its length."""
    gallery, rows = Gallery(), list[Row]()
    wanted = {shelf for row in new for shelf in shelves(row["duration_s"])}
    for row in old:
        if wanted.intersection(shelves(row["duration_s"])):
            gallery.add(row["signature"], row["duration_s"], row["footage"])
    for row in new:
        footage = gallery.find(row["signature"], row["duration_s"]) or row["content_hash"]
        gallery.add(row["signature"], row["duration_s"], footage)
        rows.append({**row, "footage": footage})
    return rows

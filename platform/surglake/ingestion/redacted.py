"""A file whose bytes have changed is not known to the redactions, and would bring their pixels back."""

from collections.abc import Collection, Iterable

from surglake_schemas.records import Video


def loses_redaction(new: Video, replaced: Iterable[Video], redacted: Collection[str]) -> str | None:
    """Why `new` may not take the place of those videos. `redacted` are content hashes."""
    earlier = {*(new.part_hashes or ()), *(video.content_hash for video in replaced)}
    if new.status != "ready" or new.content_hash in redacted or earlier.isdisjoint(redacted):
        return None
    return (
        "its earlier file was redacted, and this one would bring those pixels back. Load it with the option "
        f"`replace={new.video_id}`, and then redact it again"
    )

"""The same files under two ids: which id keeps them, and which old ids a new one replaces."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field

from surglake_schemas.records import Video


@dataclass
class Copies:
    originals: dict[str, Video] = field(default_factory=dict)
    """By the id of each copy: the video that it is a copy of."""
    replaced: dict[str, list[Video]] = field(default_factory=dict)
    """By a new id: the stored videos that had its files before, and have left the source."""


def find_copies(
    planned: Iterable[Video],
    stored: Mapping[str, Video],
    absent: Iterable[Video],
    labelled: Collection[str],
    has_left: Callable[[Video, Video], bool],
) -> Copies:
    """`absent` are the stored videos with no plan. `has_left(old, new)` tells a rename from a copy."""
    holders: dict[str, list[Video]] = defaultdict(list)

    def hold(video: Video) -> None:
        for digest in video.hashes:
            holders[digest].append(video)

    def is_loaded(video: Video) -> bool:
        row = stored.get(video.video_id)
        return row is not None and row.status == "ready" and row.content_hash == video.content_hash

    def claim(video: Video) -> tuple[bool, bool, bool, int]:
        """The shorter name is the original's, as in `case1` and `case1 - Copy`."""
        name = video.video_id
        return name not in labelled, not is_loaded(video), video.status != "ready", len(name)

    absent_ids = set()
    for video in absent:
        absent_ids.add(video.video_id)
        hold(video)
    found = Copies()
    for video in sorted(planned, key=claim):
        sharing = {other.video_id: other for digest in sorted(video.hashes) for other in holders[digest]}
        others = [other for other in sharing.values() if video.shares_files_with(other)]
        left = [other for other in others if other.video_id in absent_ids and has_left(other, video)]
        # A failed row of another folder has no claim, and one that is here has it for once it is mended.
        owners = [
            other
            for other in others
            if other not in left
            and (other.video_id not in absent_ids or (other.status == "ready" and not is_loaded(video)))
        ]
        if owners:
            found.originals[video.video_id] = owners[0]
            continue
        hold(video)
        if left := [old for old in left if old.status == "ready" or not is_loaded(video)]:
            found.replaced[video.video_id] = left
    return found

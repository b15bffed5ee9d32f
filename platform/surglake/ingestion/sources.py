"""The files that a stored video came from. They are known by their bytes, so their names may have changed."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache

from surglake.ingestion.hashing import content_hash, size_prefix, stamp
from surglake.readers.folder import IMAGE_SUFFIXES, Folder
from surglake.storage import File, Location
from surglake_schemas.errors import SurglakeError
from surglake_schemas.records import Video


class SourceNotFound(SurglakeError):
    """The video's own files are not at hand."""


class Sources:
    """Looks where each video was ingested from, and then in `folder`, which is listed once."""

    def __init__(self, folder: Location | None = None) -> None:
        self._folder = folder
        self._listings: dict[Location, dict[str, list[File]]] = {}

    def files(self, video: Video) -> list[Location]:
        """One file, or the parts of a surgery in order."""
        if video.max_short_side_px is None or not video.content_hash:
            raise SourceNotFound(f"{video.video_id} was not ingested from a video file")
        digests = video.part_hashes or [video.content_hash]
        places = [self._folder] if self._folder else []
        if video.source and (source := Location(video.source)).exists():
            if source.is_folder():
                raise SourceNotFound(f"{video.video_id} was ingested from single frames, not a video file")
            places.insert(0, source.parent if video.part_hashes else source)
        for place in places:
            if found := self._in(place, digests, video.source_stamp):
                return [file.location for file in found]
        if self._folder:
            raise SourceNotFound(f"{self._folder} does not hold the video that {video.video_id} came from")
        why = "its file has moved or changed" if video.source else "the lake does not keep where it came from"
        raise SourceNotFound(
            f"Cannot open the source of {video.video_id}, as {why}: give its folder as the option `source`"
        )

    def _in(self, place: Location, digests: Sequence[str], known_stamp: str | None) -> list[File]:
        if place not in self._listings:
            by_size = defaultdict(list)
            for entry in Folder.of(place).entries:
                if entry.suffix not in IMAGE_SUFFIXES:
                    by_size[size_prefix([entry.file])].append(entry.file)
            self._listings[place] = by_size
        choices = [self._listings[place].get(f"{digest.partition('-')[0]}-", []) for digest in digests]
        if not all(choices):
            return []
        # As for `ingest`, files whose names, sizes and times are unchanged need not be read.
        for first in choices[0]:
            if stamp(guess := [first, *(files[0] for files in choices[1:])]) == known_stamp:
                return guess
        found = [
            next((file for file in files if _digest(file) == digest), None)
            for digest, files in zip(digests, choices, strict=True)
        ]
        return [file for file in found if file] if all(found) else []


def find_source(video: Video, folder: Location | None = None) -> list[Location]:
    """`Sources.files` for one video."""
    return Sources(folder).files(video)


@lru_cache(4096)
def _digest(file: File) -> str:
    return content_hash([file])

"""The surgeries in some files and folders, for a command that reads videos without ingesting them."""

import posixpath
from collections.abc import Sequence
from pathlib import PurePosixPath

from natsort import natsorted

from surglake.readers.folder import VIDEO_SUFFIXES, Entry, Folder
from surglake.readers.media import find_media, join_parts
from surglake.readers.records import Recording
from surglake.storage import File, Location
from surglake_schemas.errors import UsageError


def find_surgeries(places: Sequence[Location], without: Location | None = None) -> list[Recording]:
    """Named, and with their parts joined, as by `ingest`. `without` is a folder to pass over."""
    files: dict[Location, File] = {}
    roots = []
    for place in places:
        folder = Folder.of(place)
        found = [entry.file for entry in folder.entries if entry.suffix in VIDEO_SUFFIXES]
        if not found:
            raise UsageError(
                f"{place} {'holds no video' if folder.root == place else 'is not named like a video'}"
            )
        skipped = (f"{without}/",) if without and without.uri.startswith(f"{place}/") else ()
        files |= {file.location: file for file in found if not file.location.uri.startswith(skipped)}
        roots.append(f"{folder.root}/")
    root = posixpath.commonprefix(roots).rpartition("/")[0]
    entries = [
        Entry(PurePosixPath(file.location.uri[len(root) :].lstrip("/")), file) for file in files.values()
    ]
    collection = find_media(Folder(Location(root), natsorted(entries, lambda entry: str(entry.path))))
    join_parts(collection, set())
    return natsorted(collection.recordings.values(), lambda recording: recording.video_id)

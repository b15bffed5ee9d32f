"""What a server keeps in the lake outside the tables: uploads, and the state of running recordings."""

import fcntl
import json
import time
from collections import defaultdict
from contextlib import suppress
from typing import BinaryIO

from surglake.lake.layout import ANALYSES, RECORDINGS
from surglake.storage import File, Location
from surglake_schemas.errors import StorageError
from surglake_schemas.http import LIVE_DATASET
from surglake_schemas.records import video_key
from surglake_schemas.tables import MODELS

UPLOAD_VIDEO, UPLOAD_NOTE = "video", "analysis.json"
UPLOAD_PATIENT = "patient.txt"
RECORDING_NOTE = "recording.json"
_S3_UPLOAD_S = 3600
"""Longer than a server takes to copy an upload to S3 and inspect it."""


def check_mounted(root: Location) -> None:
    """Of a lake whose models are being served. Without its disk it would look empty, or erased."""
    if not (root / MODELS.name).exists():
        raise StorageError(f"The lake {root} is gone: is its disk still there?")


def recording_folder(root: Location, video_id: str) -> Location:
    """Where the running recording of that name is saved. It is gone once the recording has ended."""
    return root / RECORDINGS / video_key(LIVE_DATASET, video_id)


def running_recordings(root: Location) -> set[Location]:
    """Their folders."""
    return {
        file.location.parent for file in (root / RECORDINGS).walk() if file.location.name == RECORDING_NOTE
    }


def recording_note(folder: Location) -> dict[str, str]:
    """Its stream's `id`, `model` and `room`, and its own `name`, `patient` and `content_hash`.

    Empty if no recording is running.
    """
    with suppress(FileNotFoundError):
        return dict(json.loads((folder / RECORDING_NOTE).read_bytes()))
    return {}


def delete_recording(folder: Location) -> None:
    """The note goes first: a server that misses it stops recording, and deletes what it wrote meanwhile."""
    (folder / RECORDING_NOTE).delete()
    folder.delete_folder()


def uploads(root: Location) -> dict[str, dict[str, File]]:
    """Each upload's files, by its id and their names."""
    found: dict[str, dict[str, File]] = defaultdict(dict)
    for file in (root / ANALYSES).walk():
        found[file.location.parent.name][file.location.name] = file
    return found


def upload_notes(root: Location) -> dict[str, dict[str, str]]:
    """By id, each whole upload's `content_hash`, its `name`, and its `patient` if the sender gave one."""
    notes = {}
    for upload_id, files in uploads(root).items():
        with suppress(FileNotFoundError):  # A server expires them too.
            if note := files.get(UPLOAD_NOTE):
                patient = files[UPLOAD_PATIENT].location.read_bytes() if UPLOAD_PATIENT in files else b""
                notes[upload_id] = json.loads(note.location.read_bytes()) | {"patient": patient.decode()}
    return notes


def arriving(video: Location) -> BinaryIO:
    """A new file on a disk. A lock marks it as still arriving, until it is closed or its server dies."""
    video.parent.make_folder()
    file = open(video.path, "wb")  # noqa: SIM115
    fcntl.flock(file, fcntl.LOCK_EX)
    return file


def delete_broken_uploads(root: Location) -> None:
    """Those whose server died before it had the whole video. No content hash will ever find them."""
    for upload_id, files in uploads(root).items():
        folder = root / ANALYSES / upload_id
        is_unfinished = UPLOAD_NOTE not in files and not any(map(_is_arriving, files.values()))
        if is_unfinished and not (folder / UPLOAD_NOTE).exists():
            folder.delete_folder()
    if not root.is_local:
        root.bucket.abort_uploads((root / ANALYSES).prefix, _S3_UPLOAD_S)


def _is_arriving(file: File) -> bool:
    if not file.location.is_local:
        return time.time_ns() - file.mtime_ns < _S3_UPLOAD_S * 1e9
    try:
        with suppress(FileNotFoundError), open(file.location.path, "rb") as opened:
            fcntl.flock(opened, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    return False

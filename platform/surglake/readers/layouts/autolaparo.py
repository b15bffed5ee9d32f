"""AutoLaparo's task 1: `videos/01.mp4`, and `labels/label_01.txt` with a phase number for each second."""

import re

from surglake.readers.collection import Collection
from surglake.readers.folder import Folder
from surglake.readers.layouts.frame_labels import attach_frame_labels, name_phases
from surglake.readers.media import find_media
from surglake.readers.sheets.sheet import read_text
from surglake_schemas.procedures import AUTOLAPARO_PHASES
from surglake_schemas.settings.ingest import IngestSettings

LABEL_FILES = r"label_(\d\d)\.txt"
_CONTENT = re.compile(r"\s*Frame\s+Phase\s+0*1\s+[1-7]\s", re.IGNORECASE)
_LAST_TRAIN, _LAST_VAL, _LAST = 10, 14, 21


def matches(folder: Folder) -> bool:
    """Anyone might name files so. They must also start as AutoLaparo's do."""
    return any(_CONTENT.match(read_text(entry)) for entry, _ in folder.matching(LABEL_FILES)[:3])


def read(folder: Folder, settings: IngestSettings) -> Collection:
    collection = find_media(folder, by_file_name=True)
    collection.phases = list(AUTOLAPARO_PHASES)
    attach_frame_labels(collection, folder, {e: m[1] for e, m in folder.matching(LABEL_FILES)}, 1.0, settings)
    for video_id, recording in collection.recordings.items():
        name_phases(recording, dict(enumerate(AUTOLAPARO_PHASES, 1)), "phases")
        recording.source_fps = 1.0
        if re.fullmatch(r"\d\d", video_id) and (number := int(video_id)) <= _LAST:
            recording.split = "train" if number <= _LAST_TRAIN else "val" if number <= _LAST_VAL else "test"
    return collection

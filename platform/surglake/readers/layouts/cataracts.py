"""CATARACTS 2020: `videos/micro/train01.mp4`, and `train_gt/train01.csv` with `Frame,Steps` from frame 1."""

from surglake.readers.collection import Collection
from surglake.readers.folder import Folder
from surglake.readers.layouts.frame_labels import attach_frame_labels, name_phases
from surglake.readers.media import find_media
from surglake.readers.names import SPLIT_NAMES
from surglake_schemas.procedures import CATARACTS_STEPS
from surglake_schemas.settings.ingest import IngestSettings

FPS = 29.185
"""Its videos run at 29.17 to 29.20 fps. This stands in only where they are absent."""
_STEP_FILES = r"(train|dev|test)_gt/([^/]+)\.csv"
_OTHER_FILES = "tray/[^/]+|CATARACTS_2018/.*"
LABEL_FILES = f"{_STEP_FILES}|{_OTHER_FILES}"


def matches(folder: Folder) -> bool:
    return bool(folder.matching(_STEP_FILES))


def read(folder: Folder, settings: IngestSettings) -> Collection:
    # The download also holds the instrument tray's videos and the 2018 tool labels, under the same names.
    folder = folder.without(_OTHER_FILES)
    collection = find_media(folder, by_file_name=True)
    collection.phases = list(CATARACTS_STEPS)
    files = folder.matching(_STEP_FILES)
    attach_frame_labels(collection, folder, {entry: match[2] for entry, match in files}, FPS, settings)
    for _, match in files:
        if (recording := collection.find(match[2])) and recording.split != "val":
            recording.split = SPLIT_NAMES[match[1].lower()]
    for recording in collection.recordings.values():
        name_phases(recording, dict(enumerate(CATARACTS_STEPS)), "steps")
    if not collection.has_media and settings.source_fps is None:
        collection.warnings.append(f"With no videos, frame numbers were read at {FPS} fps")
    return collection

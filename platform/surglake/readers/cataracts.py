"""CATARACTS 2020: `videos/micro/train01.mp4`, and `train_gt/train01.csv` with `Frame,Steps` from frame 1."""

from dataclasses import replace

from surglake.readers.collection import Collection
from surglake.readers.folder import Folder
from surglake.readers.frame_labels import attach_frame_labels
from surglake.readers.media import find_media
from surglake.readers.names import SPLIT_NAMES
from surglake_schemas.procedures import CATARACTS_STEPS
from surglake_schemas.settings.ingest import IngestSettings

FPS = 29.185
"""Its videos run at 29.17 to 29.20 fps. This stands in only where they are absent."""
_STEP_FILES = r"(train|dev|test)_gt/([^/]+)\.csv"
_STEP_NAMES = {str(step_id): name for step_id, name in enumerate(CATARACTS_STEPS)}


def matches(folder: Folder) -> bool:
    return bool(folder.matching(_STEP_FILES))


def read(folder: Folder, settings: IngestSettings) -> Collection:
    # The download also holds the instrument tray's videos and the 2018 tool labels, under the same names.
    folder = folder.without("tray/[^/]+|CATARACTS_2018/.*")
    collection = find_media(folder, by_file_name=True)
    collection.phases = list(CATARACTS_STEPS)
    files = folder.matching(_STEP_FILES)
    attach_frame_labels(collection, folder, {entry: match[2] for entry, match in files}, FPS, settings)
    for _, match in files:
        if (recording := collection.find(match[2])) and recording.split != "val":
            recording.split = SPLIT_NAMES[match[1].lower()]
    for recording in collection.recordings.values():
        if steps := recording.phases:
            named = tuple(
                i._replace(name=_STEP_NAMES.get(i.name.removesuffix(".0"), i.name)) for i in steps.intervals
            )
            recording.phases = replace(steps, intervals=named)
            for name in sorted({i.name for i in named if i.name.lstrip("-").isdigit()}):
                recording.problems.append(f"{steps.places[name]}: steps are numbered 0 to 18, not {name}")
    if not collection.has_media and settings.source_fps is None:
        collection.warnings.append(f"With no videos, frame numbers were read at {FPS} fps")
    return collection

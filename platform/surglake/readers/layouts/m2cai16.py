"""M2CAI16: `workflow_video_01.mp4` and `.txt`, with `test_workflow_video_01` for the test split."""

from surglake.readers.collection import Collection
from surglake.readers.folder import Folder
from surglake.readers.layouts.cholec80 import FPS
from surglake.readers.layouts.frame_labels import attach_frame_labels
from surglake.readers.media import find_media
from surglake_schemas.procedures import M2CAI16_PHASES
from surglake_schemas.settings.ingest import IngestSettings

LABEL_FILES = r"((?:test_)?workflow_video_\d+)\.txt"


def matches(folder: Folder) -> bool:
    return bool(folder.matching(LABEL_FILES))


def read(folder: Folder, settings: IngestSettings) -> Collection:
    collection = find_media(folder, by_file_name=True)
    collection.phases = list(M2CAI16_PHASES)
    attach_frame_labels(collection, folder, {e: m[1] for e, m in folder.matching(LABEL_FILES)}, FPS, settings)
    for recording in collection.recordings.values():
        recording.split = "test" if recording.video_id.lower().startswith("test_") else None
    return collection

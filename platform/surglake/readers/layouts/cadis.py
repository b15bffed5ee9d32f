"""CaDIS: `Video01/Images/Video1_frame000090.png`, and masks of raw class ids in `Video01/Labels`."""

from surglake.masks import IGNORE
from surglake.readers.collection import Collection
from surglake.readers.folder import Folder
from surglake.readers.layouts import cataracts
from surglake.readers.records import MaskClasses
from surglake_schemas.procedures import (
    CADIS_RAW_ANATOMY,
    CADIS_RAW_CLASSES,
    CADIS_RAW_INSTRUMENTS,
    CADIS_TASKS,
)
from surglake_schemas.settings.ingest import IngestSettings

LABEL_FILES = r"(Images|Labels)/Video(\d+)_frame(\d+)\.png"
_VAL, _TEST = (5, 7, 16), (2, 12, 22)


def matches(folder: Folder) -> bool:
    return bool(folder.matching(LABEL_FILES))


def read(folder: Folder, settings: IngestSettings) -> Collection:
    collection = Collection(
        has_media=True, classes=_classes(settings.class_map or CADIS_TASKS[settings.cadis_task])
    )
    for entry, match in folder.matching(LABEL_FILES):
        number = int(match[2])
        recording = collection.recordings.get(f"Video{number:02d}") or collection.add(f"Video{number:02d}")
        (recording.stills if match[1].lower() == "images" else recording.masks)[int(match[3])] = entry.file
        recording.is_sparse, recording.source_fps = True, cataracts.FPS  # Its frames are from those videos.
        recording.split = "val" if number in _VAL else "test" if number in _TEST else "train"
    return collection


def _classes(raw_ids: dict[str, list[int]]) -> MaskClasses:
    members = list(enumerate(raw_ids.values()))
    ids = dict.fromkeys((*range(len(CADIS_RAW_CLASSES)), IGNORE), IGNORE)
    return MaskClasses(
        list(raw_ids),
        ids | {raw_id: class_id for class_id, raw in members for raw_id in raw},
        [class_id for class_id, raw in members if set(raw) <= set(CADIS_RAW_ANATOMY)],
        [class_id for class_id, raw in members if set(raw) <= set(CADIS_RAW_INSTRUMENTS)],
    )

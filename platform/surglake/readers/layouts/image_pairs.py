"""`images/` with same-named masks in `labels/` or `masks/`, also under `train/`, `val/` and `test/`."""

import math
import re
from pathlib import PurePosixPath

from surglake.readers.collection import Collection
from surglake.readers.folder import IMAGE_SUFFIXES, Entry, Folder
from surglake.readers.image_sets import SetImage, add_image_set, stand_alone
from surglake.readers.mask_classes import read_mask_classes
from surglake.readers.media import video_id_of
from surglake.readers.names import SPLIT_NAMES, tidy
from surglake_schemas.settings.ingest import IngestSettings

_SPLIT = "|".join(SPLIT_NAMES)
LABEL_FILES = (
    rf"(images|labels|masks)/((?:(?:{_SPLIT})/)?[^/]+)(?:{'|'.join(map(re.escape, sorted(IMAGE_SUFFIXES)))})"
)
_VIDEO_RATES, _FEWEST_NUMBERS = (24, 25, 30, 50, 60), 5
_VIDEO_AND_FRAME = re.compile(r"(.+?)[ _-]+(?:frame|img|f)?[ _-]?(\d{1,9})", re.IGNORECASE)


def matches(folder: Folder) -> bool:
    images, masks = _pairs(folder)
    return bool(images and masks)


def _pairs(folder: Folder) -> tuple[dict[PurePosixPath, Entry], dict[PurePosixPath, Entry]]:
    images: dict[PurePosixPath, Entry] = {}
    masks: dict[PurePosixPath, Entry] = {}
    for entry, match in folder.matching(LABEL_FILES):
        key = PurePosixPath(match.string[: match.start(1)], re.sub(r"_(mask|label|gt)$", "", match[2]))
        (images if match[1].lower() == "images" else masks)[key] = entry
    return images, masks


def read(folder: Folder, settings: IngestSettings) -> Collection:
    """`case7_120.png` is frame 120 of the video `case7`, which keeps one surgery's frames in one split."""
    collection = Collection(has_media=True, classes=read_mask_classes(folder))
    images, masks = _pairs(folder)
    collection.problems += [
        f"{entry.path} has no image of the same name" for k, entry in masks.items() if k not in images
    ]
    members = [
        SetImage(
            key.with_name(key.name + entry.path.suffix),
            *_video_and_frame(key),
            next((SPLIT_NAMES[p.lower()] for p in key.parts[:-1] if p.lower() in SPLIT_NAMES), None),
            entry.file,
            masks[key].file if key in masks else None,
        )
        for key, entry in images.items()
    ]
    if len({member.video for member in members}) < 3 and not any(member.split for member in members):
        members = stand_alone(collection, members)
    fps = _rate({member.number for member in members if member.number})
    if fps > 1 and not settings.source_fps:
        collection.warnings.append(
            f"Every image's number is a multiple of {fps:g}, so they were read as frames at {fps:g} fps. "
            "For another rate, give the option `source_fps`"
        )
    add_image_set(collection, members)
    for recording in collection.recordings.values():
        recording.source_fps = fps
    return collection


def _rate(numbers: set[int]) -> float:
    """Frames that were taken at whole seconds show their video's rate, as Endoscapes' do."""
    step = math.gcd(*numbers)
    return float(step) if step in _VIDEO_RATES and len(numbers) >= _FEWEST_NUMBERS else 1.0


def _video_and_frame(key: PurePosixPath) -> tuple[str, int | None]:
    match = _VIDEO_AND_FRAME.fullmatch(tidy(key.name))
    return (video_id_of(key.parent / match[1]), int(match[2])) if match else (video_id_of(key.parent), None)

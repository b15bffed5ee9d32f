"""`images/` with same-named masks in `labels/` or `masks/`, also under `train/`, `val/` and `test/`."""

import math
import re
from collections import Counter
from pathlib import PurePosixPath

from surglake.readers.collection import Collection
from surglake.readers.folder import IMAGE_SUFFIXES, Entry, Folder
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
    places = {key: _video_and_frame(key) for key in images}
    splits = {
        key: next((SPLIT_NAMES[p.lower()] for p in key.parts[:-1] if p.lower() in SPLIT_NAMES), None)
        for key in images
    }
    split_counts = Counter(video for video, _ in {(places[key][0], splits[key]) for key in images})
    is_ungrouped = len(split_counts) < 3 and not any(splits.values())
    if is_ungrouped and len(images) > 1:
        collection.warnings.append(
            "The file names show too few surgeries to split by, so each image stands alone, and frames of "
            "one surgery can land in two splits. Name them CASE_FRAME.png, or sort them into train/, val/ "
            "and test/"
        )
    fps = 1.0 if is_ungrouped else _rate({number for _, number in places.values() if number})
    if fps > 1 and not settings.source_fps:
        collection.warnings.append(
            f"Every image's number is a multiple of {fps:g}, so they were read as frames at {fps:g} fps. "
            "For another rate, give the option `source_fps`"
        )
    for position, (key, entry) in enumerate(images.items()):
        video_id, number = (video_id_of(key), 0) if is_ungrouped else places[key]
        if not is_ungrouped and (split_counts[video_id] > 1 or not video_id):
            video_id = "_".join(filter(None, (splits[key], video_id))) or "images"
        recording = collection.recordings.get(video_id) or collection.add(video_id)
        recording.is_sparse, recording.split, recording.source_fps = True, splits[key], fps
        number = position if number is None else number
        if number in recording.stills:
            recording.problems.append(
                f"{entry.path} has the same frame number as {recording.stills[number].location.name}"
            )
        recording.stills[number] = entry.file
        if key in masks:
            recording.masks[number] = masks[key].file
    shared = sorted(video for video, count in split_counts.items() if count > 1 and re.search(r"\d", video))
    collection.warnings += [
        f"Frames of {video} are in more than one split, which flatters scores" for video in shared
    ]
    return collection


def _rate(numbers: set[int]) -> float:
    """Frames that were taken at whole seconds show their video's rate, as Endoscapes' do."""
    step = math.gcd(*numbers)
    return float(step) if step in _VIDEO_RATES and len(numbers) >= _FEWEST_NUMBERS else 1.0


def _video_and_frame(key: PurePosixPath) -> tuple[str, int | None]:
    match = _VIDEO_AND_FRAME.fullmatch(tidy(key.name))
    return (video_id_of(key.parent / match[1]), int(match[2])) if match else (video_id_of(key.parent), None)

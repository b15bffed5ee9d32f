"""Separate images and their masks, as one recording for each surgery. That keeps a surgery in one split."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from surglake.readers.collection import Collection
from surglake.readers.media import video_id_of
from surglake.storage import File
from surglake_schemas.records import Split


class SetImage(NamedTuple):
    path: PurePosixPath
    video: str
    number: int | None
    split: Split | None
    image: File | None
    mask: File | None


def stand_alone(collection: Collection, images: Sequence[SetImage]) -> list[SetImage]:
    """For images whose names show too few surgeries."""
    if len(images) > 1:
        collection.warnings.append(
            "The file names show too few surgeries to split by, so each image stands alone, and frames of "
            "one surgery can land in two splits. Name them CASE_FRAME.png, or sort them into train/, val/ "
            "and test/"
        )
    return [image._replace(video=video_id_of(image.path.with_suffix("")), number=0) for image in images]


def add_image_set(collection: Collection, images: Sequence[SetImage]) -> None:
    split_counts = Counter(video for video, _ in {(image.video, image.split) for image in images})
    for position, (path, video_id, number, split, image, mask) in enumerate(images):
        if split_counts[video_id] > 1 or not video_id:
            video_id = "_".join(filter(None, (split, video_id))) or "images"
        recording = collection.recordings.get(video_id) or collection.add(video_id)
        recording.is_sparse, recording.split = True, split
        number = position if number is None else number
        if earlier := recording.stills.get(number) or recording.masks.get(number):
            is_same = earlier.location.name == path.name
            cause = "is given twice" if is_same else f"has the same frame number as {earlier.location.name}"
            recording.problems = recording.problems or [f"{path} {cause}"]
        if image:
            recording.stills[number] = image
        if mask:
            recording.masks[number] = mask
    shared = sorted(video for video, count in split_counts.items() if count > 1 and re.search(r"\d", video))
    collection.warnings += [
        f"Frames of {video} are in more than one split, which flatters scores" for video in shared
    ]


def leave_out_imageless(collection: Collection) -> None:
    """Where some surgeries have images, a model will read those, and could not answer for the others."""
    recordings = collection.recordings
    imageless = [video_id for video_id, r in recordings.items() if r.masks and not r.stills]
    if imageless and any(recording.stills for recording in recordings.values()):
        shown = ", ".join(imageless[:20]) + ", ..." * (len(imageless) > 20)
        collection.warnings.append(f"Left out, since they have masks but no images: {shown}")
        for video_id in imageless:
            del recordings[video_id]

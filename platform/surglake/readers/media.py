"""Find the videos, frame folders, masks and feature files in a source, and give each surgery its id."""

import re
from collections import defaultdict
from collections.abc import Sequence, Set
from pathlib import PurePosixPath

from surglake.readers.collection import Collection
from surglake.readers.folder import DICOM_SUFFIXES, IMAGE_SUFFIXES, VIDEO_SUFFIXES, Entry, Folder
from surglake.readers.names import CONTAINERS, SPLIT_NAMES, frame_number, tidy
from surglake.readers.records import Recording
from surglake.storage import File
from surglake.video.dicom import NotDicomVideo, holds_video, is_dicom

_PART = re.compile(r"(.+?)[ _.-]+\(?(?:part|pt)[ _.-]?(\d{1,4})\)?", re.IGNORECASE)


def video_id_of(path: PurePosixPath) -> str:
    """From a path without its suffix. Folders count, so a later file of the same name changes no id."""
    return tidy("_".join(part for part in path.parts if part.lower() not in CONTAINERS))


def find_media(folder: Folder, by_file_name: bool = False) -> Collection:
    """`by_file_name` is for public datasets, whose ids do not depend on where the files were put."""
    collection = Collection()

    def id_of(path: PurePosixPath) -> str:
        return (path.name if by_file_name else video_id_of(path)) or path.name or tidy(folder.root.name)

    def recording_at(path: PurePosixPath, *other_names: str) -> Recording:
        recording = collection.add(id_of(path), str(path), *other_names)
        splits = [SPLIT_NAMES[part.lower()] for part in path.parts[:-1] if part.lower() in SPLIT_NAMES]
        recording.split = splits[-1] if splits else recording.split
        return recording

    images: dict[PurePosixPath, list[Entry]] = defaultdict(list)
    for entry in folder.entries:
        if entry.suffix in IMAGE_SUFFIXES:
            images[entry.path.parent].append(entry)
    videos = _videos(folder, collection)
    suffixes = defaultdict(set)
    for entry in videos:
        suffixes[id_of(_without_suffix(entry))].add(entry.suffix)
    for entry in videos:
        path = _without_suffix(entry)
        if entry.suffix in VIDEO_SUFFIXES and len(suffixes[id_of(path)]) > 1:
            path = path.with_name(f"{path.name}_{entry.suffix[1:]}")
        recording = recording_at(path, str(entry.path))
        if recording.videos:
            recording.problems.append(
                f"{entry.path} and {recording.videos[0].location} get one id: rename one"
            )
        recording.videos = [entry.file]
    video_folders = {entry.path.parent for entry in videos}
    mask_folders = {path for path in images if "masks" in (part.lower() for part in path.parts)}
    for path, entries in images.items():
        if path in mask_folders or path in video_folders:
            continue
        # Beside videos, only a numbered run of images is a surgery; the rest are thumbnails and figures.
        if videos and (len(entries) < 10 or frame_number(entries[0].path.name) is None):
            collection.warnings.append(
                f"The images in {path} were left out: they are not a numbered run of frames"
            )
        elif not (recording := recording_at(path)).videos:
            if recording.stills:
                recording.problems.append(
                    f"two folders of frames get this id, one of them {path}: rename one"
                )
            recording.stills = numbered(entries)
    _add_features_and_masks(collection, folder, {path: images[path] for path in sorted(mask_folders)})
    collection.has_media = bool(collection.recordings)
    return collection


def _videos(folder: Folder, collection: Collection) -> list[Entry]:
    """An archive's DICOM files often have no suffix, or a UID for a name. Only some of them are videos."""

    def is_video(entry: Entry) -> bool | None:
        """None if it is no DICOM file at all."""
        is_meant = entry.suffix in DICOM_SUFFIXES or None  # A damaged one must fail as a video.
        try:
            with entry.file.location.open() as file:
                return holds_video(file) if is_dicom(file) else is_meant
        except (OSError, NotDicomVideo):
            return is_meant

    unsure = (e for e in folder.entries if e.suffix in DICOM_SUFFIXES or re.fullmatch(r"(\.\d+)?", e.suffix))
    found = dict(folder.read_each(is_video, unsure))
    if others := sum(said is False and entry.path.name != "DICOMDIR" for entry, said in found.items()):
        collection.warnings.append(
            f"{others} DICOM files were left out: they hold no MPEG-2, H.264 or HEVC video"
        )
    return [entry for entry in folder.entries if found.get(entry, entry.suffix in VIDEO_SUFFIXES)]


def _without_suffix(video: Entry) -> PurePosixPath:
    return video.path.with_suffix("") if video.suffix in VIDEO_SUFFIXES else video.path


def _add_features_and_masks(
    collection: Collection, folder: Folder, masks: dict[PurePosixPath, list[Entry]]
) -> None:
    has_pixels = bool(collection.recordings)

    def owner(path: PurePosixPath) -> Recording | None:
        recording = (
            collection.find(video_id_of(path))
            if has_pixels
            else collection.add(video_id_of(path) or path.name, str(path))
        )
        if recording is None:
            collection.problems.append(f"{path} belongs to no video here")
        return recording

    for entry in folder.entries:
        if entry.suffix == ".npy" and (recording := owner(entry.path.with_suffix(""))):
            if recording.features:
                recording.problems.append(f"it has two feature files, one of them {entry.path}")
            recording.features = entry.file
    for path, entries in masks.items():
        if recording := owner(path):
            by_name = {file.location.stem: number for number, file in recording.stills.items()}
            for entry in entries:
                number = by_name.get(entry.file.location.stem, frame_number(entry.path.name))
                if number is None or number in recording.masks:
                    recording.problems.append(f"{entry.path} needs a frame number of its own as its name")
                else:
                    recording.masks[number] = entry.file
            recording.is_sparse = not recording.videos and not recording.stills


def numbered(entries: Sequence[Entry]) -> dict[int, File]:
    """By the number in each name; by position if the names do not simply count up, as with times of day."""
    numbers = [frame_number(entry.path.name) for entry in entries]
    known = [number for number in numbers if number is not None]
    stems = {re.sub(r"\d+(?=\D*$)", "", entry.path.stem) for entry in entries}
    counts_up = len(set(known)) == len(entries) and len(stems) == 1
    return dict(
        sorted(zip(known if counts_up else range(len(entries)), (e.file for e in entries), strict=True))
    )


def join_parts(collection: Collection, kept_apart: Set[str]) -> None:
    """`case7_part1.mp4` and `case7_part2.mp4` are the surgery `case7`."""
    parts: dict[str, list[tuple[int, Recording]]] = defaultdict(list)
    for recording in collection.recordings.values():
        if (
            len(recording.videos) == 1
            and recording.video_id not in kept_apart
            and (match := _PART.fullmatch(recording.video_id))
        ):
            parts[match[1]].append((int(match[2]), recording))
    for video_id, members in parts.items():
        members.sort(key=lambda member: member[0])
        numbers = [number for number, _ in members]
        joined = collection.merge((recording for _, recording in members), video_id)
        if numbers not in (list(range(len(numbers))), list(range(1, len(numbers) + 1))):
            joined.problems.append(f"a file is missing: there are parts {', '.join(map(str, numbers))}")

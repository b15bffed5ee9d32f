"""A user's own folder whose masks are in COCO files: beside videos, beside images, or on their own."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath

from surglake.readers.coco.classes import palette_of
from surglake.readers.coco.document import find_documents, read_document
from surglake.readers.coco.frames import Frame, find_images, frames_of
from surglake.readers.coco.naming import bare, split_of, surgery_and_number, telling_folders
from surglake.readers.collection import Collection
from surglake.readers.folder import IMAGE_SUFFIXES, Entry, Folder
from surglake.readers.image_sets import SetImage, add_image_set, leave_out_imageless, stand_alone
from surglake.readers.label_files import ROOT_TABLES
from surglake.readers.layouts import plain
from surglake.readers.media import find_media, video_id_of
from surglake.readers.names import VideoNames
from surglake.readers.sheets.sheet import SHEET_SUFFIXES
from surglake_schemas.errors import SurglakeError
from surglake_schemas.settings.ingest import IngestSettings


def matches(folder: Folder) -> bool:
    """Masks that are image files go first."""
    painted = (entry for entry, _ in folder.matching("masks/.+") if entry.suffix in IMAGE_SUFFIXES)
    return not any(painted) and bool(find_documents(folder))


def read(folder: Folder, settings: IngestSettings, predictions: bool, stored: VideoNames) -> Collection:
    """A file that cannot be read stops the run, since going on would strip its videos of their masks."""
    documents = dict(folder.read_each(read_document, find_documents(folder)))
    if not documents:
        raise SurglakeError(f"Found no COCO file in {folder.root}")
    palette = palette_of(folder, (c for document in documents.values() for c in document.categories), {})
    warnings: list[str] = []
    frames = [f for entry, d in documents.items() for f in frames_of(entry, d, palette, settings, warnings)]
    images = find_images(folder, frames)
    homes = {entry.path.parent for entry in images.values()}
    stills = [e for e in folder.entries if e.suffix in IMAGE_SUFFIXES and e.path.parent in homes]
    taken = {*documents, *stills}
    rest = Folder(folder.root, [entry for entry in folder.entries if entry not in taken])

    collection = find_media(rest)
    collection.warnings += warnings
    if not palette.classes.instrument_ids:
        collection.warnings.append(
            "No class of the masks is known to be an instrument: list them in classes.csv, as name,kind"
        )
    if any(recording.videos for recording in collection.recordings.values()):
        _mask_videos(collection, frames)
    else:
        has_tables = any(entry.suffix in SHEET_SUFFIXES for entry in rest.without(ROOT_TABLES).entries)
        _add_frames(collection, frames, images, stills, folder.root.name if has_tables else "")
    collection.classes = palette.classes
    plain.read_tables(collection, rest, settings, predictions, stored)
    is_timed = settings.source_fps or any(r.annotations for r in collection.recordings.values())
    for recording in collection.recordings.values():
        recording.is_sparse = recording.is_untimed = recording.is_sparse and not is_timed
    return collection


def _folder_of(frame: Frame) -> PurePosixPath:
    """Where a frame would be, going by its COCO file alone."""
    holder, inner = frame.document.path, telling_folders(frame.path.parent)[-1:]
    has_name = inner or surgery_and_number(frame.path)[0]
    return PurePosixPath(*telling_folders(holder.parent), *(inner if has_name else [bare(holder.stem)]))


def _mask_videos(collection: Collection, frames: Sequence[Frame]) -> None:
    strays: dict[Entry, list[Frame]] = defaultdict(list)
    for frame in frames:
        (surgery, number), folder = surgery_and_number(frame.path), _folder_of(frame)
        names = [
            folder / surgery,
            folder,
            frame.document.path.with_name(bare(frame.document.path.stem) or "_"),
        ]
        owner = next(
            filter(None, (collection.find(str(name)) for name in names[: 1 if surgery else 3])), None
        )
        if not surgery and not folder.parts and len(collection.recordings) == 1:
            [owner] = collection.recordings.values()
        if owner is None or number is None:
            strays[frame.document].append(frame)
        elif frame.drawing and owner.masks.setdefault(number, frame.drawing) is not frame.drawing:
            owner.problems = [
                *dict.fromkeys([*owner.problems, "a frame has two masks: keep one COCO file of it"])
            ]
    collection.warnings += [
        f"{entry.path}: {len(left)} of its images, such as {left[0].path}, were left out, since they name no "
        "video here. Name them VIDEO_FRAME.png or VIDEO/FRAME.png"
        for entry, left in strays.items()
    ]


def _add_frames(
    collection: Collection,
    frames: Sequence[Frame],
    images: Mapping[Frame, Entry],
    stills: Sequence[Entry],
    only_surgery: str,
) -> None:
    """`only_surgery` takes the frames whose names tell none. Without it, they stand alone."""
    listed: list[tuple[PurePosixPath, PurePosixPath, Frame | None, Entry | None]] = []
    for frame in frames:
        if image := images.get(frame):
            listed.append((PurePosixPath(*telling_folders(image.path.parent)), image.path, frame, image))
        else:
            listed.append((_folder_of(frame), frame.path, frame, None))
    named = set(images.values())
    listed += [
        (PurePosixPath(*telling_folders(image.path.parent)), image.path, None, image)
        for image in stills
        if image not in named
    ]
    surgeries = defaultdict(set)
    for folder, path, _, _ in listed:
        surgeries[folder].add(surgery_and_number(path)[0])
    members = []
    for folder, path, holder, image in listed:
        surgery, number = surgery_and_number(path)
        is_one_surgery = folder.parts and len(surgeries[folder]) == 1
        video = video_id_of(folder if is_one_surgery else folder / surgery) or only_surgery
        split = split_of(path.parent) or (split_of(holder.document.path.with_suffix("")) if holder else None)
        mask = holder.drawing if holder else None
        if image or mask:
            members.append(SetImage(path, video, number, split, image.file if image else None, mask))
    is_ungrouped = not any(member.video or member.split for member in members)
    add_image_set(collection, stand_alone(collection, members) if is_ungrouped else members)
    leave_out_imageless(collection)
    collection.has_media = True

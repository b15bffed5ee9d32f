"""Cataract-1K's polygons: `case_5013/annotations/instances.json`, with or without `img/case5013_02.png`."""

import re
from dataclasses import replace

from surglake.readers.coco.classes import palette_of
from surglake.readers.coco.document import Document, head_of, read_document
from surglake.readers.coco.frames import frames_of
from surglake.readers.collection import Collection
from surglake.readers.folder import Entry, Folder
from surglake.readers.image_sets import leave_out_imageless
from surglake.readers.names import frame_number
from surglake.readers.records import Recording
from surglake_schemas.errors import SurglakeError
from surglake_schemas.settings.ingest import IngestSettings

POLYGONS = r"(case_\d+)/annotations/instances\.json"
IMAGES = r"(case_\d+)/(?:img|images)/(case_?\d+_\d+\.png)"
_STEP_S, _FIRST_NUMBER = 5, 2
"""The frames have no timestamps. With `case5013_02.png` at 0 s, their tools agree best with the phases."""
_ANATOMY = ("Cornea", "Pupil", "Lens")
"""Each is drawn whole, also where the next one covers it."""
_INSTRUMENTS = (
    *("Slit Knife", "Incision Knife", "Katena Forceps", "Gauge", "Capsulorhexis Cystotome"),
    *(
        "Capsulorhexis Forceps",
        "Phacoemulsification Tip",
        "Spatula",
        "Irrigation-Aspiration",
        "Lens Injector",
    ),
)
_KINDS = dict.fromkeys(_ANATOMY, "anatomy") | dict.fromkeys(_INSTRUMENTS, "instrument")
_SECOND_SPELLING = "(?<=cornea)1$|(?<=pupil)1$"


def matches(folder: Folder) -> bool:
    """Anyone's COCO files may have such a path, but their frames would not be timed in this way."""
    signs = re.compile(rb'"Supervisely".*"date_created": ?"2022.*"case_?\d{4,5}_\d+\.png"', re.DOTALL)
    return any(signs.search(head_of(entry)) for entry, _ in folder.matching(POLYGONS)[:1])


def add_masks(collection: Collection, folder: Folder, settings: IngestSettings) -> None:
    files = {entry: match[1].lower() for entry, match in folder.matching(POLYGONS)}
    if files and collection.has_media:
        collection.warnings.append(
            "The polygons were left out: their frames' times are not exact enough to pair them with the "
            "videos. To train a segmenter on them, ingest their folder as a dataset of its own"
        )
    if not files or collection.has_media:
        return
    documents: dict[Entry, Document] = {}
    for entry, case in files.items():
        recording = collection.add(case)
        try:
            documents[entry] = read_document(entry)
        except SurglakeError as error:
            recording.problems.append(str(error))
    categories = (category for document in documents.values() for category in document.categories)
    palette = palette_of(folder, categories, _KINDS, _ANATOMY, _SECOND_SPELLING)
    collection.classes = palette.classes
    images = {(match[1].lower(), match[2]): entry.file for entry, match in folder.matching(IMAGES)}
    for entry, document in documents.items():
        recording = collection.recordings[files[entry]]
        try:
            frames = frames_of(entry, document, palette, settings, collection.warnings)
        except SurglakeError as error:
            recording.problems.append(str(error))
            continue
        numbered = {frame_number(frame.path.name) or 0: frame for frame in frames}
        if len(numbered) < len(frames) or recording.masks:
            recording.problems.append(f"{entry.path} gives a frame's number a second time")
        # The frame before the first counts only if the first is missing, like any frame before a gap.
        by_step = {max(0, number - _FIRST_NUMBER): numbered[number] for number in sorted(numbered)}
        for step, frame in by_step.items():
            if frame.drawing:
                recording.masks[step] = frame.drawing
            if image := images.get((recording.video_id, frame.path.name)):
                recording.stills[step] = image
        recording.image_step_s, recording.is_sparse = _STEP_S, 0 not in (recording.stills or recording.masks)
    leave_out_imageless(collection)
    collection.has_media = any(recording.stills for recording in collection.recordings.values())


def allow_for_missing_frames(recording: Recording) -> None:
    """A few surgeries go on after their last annotated frame."""
    if recording.phases and recording.masks:
        over_s = recording.phases.end - _STEP_S * (max(recording.stills or recording.masks) + 1)
        if over_s > 0:
            recording.phases = replace(recording.phases, slack_s=over_s)
            recording.warnings.append(f"its last {over_s:.0f} s of phases have no masks, and were left out")

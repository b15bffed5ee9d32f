"""Cataract-101: start frames in `annotations.csv`, names in `phases.csv`, lengths in `videos.csv`."""

from dataclasses import replace

from surglake.readers.collection import Collection
from surglake.readers.folder import Folder
from surglake.readers.media import find_media
from surglake.readers.sheets.label_sheets import LabelSheet
from surglake.readers.sheets.sheet import SHEET_SUFFIX, Sheet, read_sheets, root_sheet
from surglake_schemas.errors import SurglakeError
from surglake_schemas.settings.ingest import IngestSettings

FPS = 25.0
LABEL_FILES = f"(annotations|phases){SHEET_SUFFIX}"
_ROLES = {"video": ("videoid",), "start": ("frameno",), "phase": ("phase",)}


def matches(folder: Folder) -> bool:
    return _annotations(folder) is not None


def _annotations(folder: Folder) -> Sheet | None:
    entries = (entry for entry, _ in folder.matching(f"annotations{SHEET_SUFFIX}"))
    return next(
        (s for entry in entries for s in read_sheets(entry, _ROLES, lambda roles: len(roles) == 3)), None
    )


def read(folder: Folder, settings: IngestSettings) -> Collection:
    sheet = _annotations(folder)
    if sheet is None:
        raise SurglakeError("Cataract-101 needs annotations.csv, with the columns VideoID, FrameNo and Phase")
    collection = find_media(folder, by_file_name=True)
    meanings = root_sheet(
        folder, "phases", {"phase": ("phase",), "meaning": ("meaning",)}, "phase", "meaning"
    )
    names = dict(zip(meanings["phase"], meanings["meaning"], strict=True)) if meanings else {}
    collection.phases = list(names.values())
    labels = LabelSheet(sheet, settings.model_copy(update={"first_frame": settings.first_frame or 0}))
    rows_by_number = labels.rows_by_video()
    for number, rows in rows_by_number.items():
        if not number.isdigit():
            raise SurglakeError(f"{sheet.where(rows[0])}: {number!r} is not a video's number")
    for number, recording in collection.owners({n: f"case_{n}" for n in rows_by_number}).items():
        if starts := labels.annotate(rows_by_number[number], recording):
            intervals = tuple(i._replace(name=names.get(i.name, i.name)) for i in starts.intervals)
            recording.phases, recording.source_fps = replace(starts, intervals=intervals), FPS
            for name in sorted({i.name for i in starts.intervals if names and i.name not in names}):
                recording.problems.append(f"{starts.places[name]}: phase {name!r} is not in phases.csv")
    return collection

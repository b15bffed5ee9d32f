"""Cataract-1K: `case_4687.mp4`, and `case_4687_annotations_phases.csv` with a row for each phase."""

import math
from dataclasses import replace

from surglake.readers.collection import Collection
from surglake.readers.folder import Folder
from surglake.readers.layouts import cataract1k_masks
from surglake.readers.media import find_media
from surglake.readers.sheets.label_sheets import LabelSheet
from surglake.readers.sheets.sheet import SHEET_SUFFIX, require_sheet
from surglake_schemas.errors import SurglakeError
from surglake_schemas.procedures import IDLE
from surglake_schemas.records import Interval
from surglake_schemas.settings.ingest import IngestSettings

_PHASE_FILES = rf"(case_\d+)_annotations_phases{SHEET_SUFFIX}"
LABEL_FILES = rf"{_PHASE_FILES}|{cataract1k_masks.POLYGONS}"
# One case's frame numbers count at another rate than its video, so only the seconds are read.
_ROLES = {"phase": ("comment",), "start": ("sec",), "end": ("endsec",)}


def matches(folder: Folder) -> bool:
    return bool(folder.matching(_PHASE_FILES)) or cataract1k_masks.matches(folder)


def read(folder: Folder, settings: IngestSettings) -> Collection:
    collection = find_media(folder.without(cataract1k_masks.IMAGES), by_file_name=True)
    cataract1k_masks.add_masks(collection, folder, settings)
    files = {entry: match[1] for entry, match in folder.matching(_PHASE_FILES)}
    for entry, recording in collection.owners(files).items():
        try:
            labels = LabelSheet(require_sheet(entry, _ROLES, *_ROLES), settings)
        except SurglakeError as error:
            recording.problems.append(str(error))
            continue
        if phases := labels.annotate(list(range(len(labels.sheet.lines))), recording):
            ends = [0.0, *(interval.end_s for interval in phases.intervals)]
            starts = [*(interval.start_s for interval in phases.intervals), math.inf]
            idle = [
                Interval(end, start, IDLE) for end, start in zip(ends, starts, strict=True) if end < start
            ]
            recording.phases = replace(phases, intervals=tuple(sorted([*phases.intervals, *idle])))
            cataract1k_masks.allow_for_missing_frames(recording)
    return collection

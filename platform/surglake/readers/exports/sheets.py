"""Tables that hold more than a video's one timeline: origins, several annotators, or timestamps."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Set
from dataclasses import replace
from typing import cast, get_args

import numpy as np

from surglake.readers.exports.track import Track, timeline
from surglake.readers.folder import Entry
from surglake.readers.names import fold
from surglake.readers.records import Annotation, Recording
from surglake.readers.sheets.label_columns import INSIDE, label_roles, read_label_sheets
from surglake.readers.sheets.label_sheets import LabelSheet
from surglake.readers.sheets.row_choice import chosen_rows, without_model_rows
from surglake.readers.sheets.sheet import Roles, Sheet, filled_down, may_have_header, read_sheets
from surglake.readers.sheets.time_columns import TimeColumns
from surglake_schemas.errors import SurglakeError
from surglake_schemas.records import Interval, Origin
from surglake_schemas.settings.ingest import IngestSettings

PHASE_COLUMNS = ("video", "start_s", "end_s", "phase", "origin")
TIMESTAMP_COLUMNS = ("video", "inside_s", "phase", "origin")
ANNOTATOR_COLUMN = "annotator"
_ROLES = {
    "origin": ("origin",),
    "annotator": (f"({ANNOTATOR_COLUMN}|rater|coder|observer|labell?er)(name|id)?",),
}
_NAMED_AS_TIMESTAMPS = re.compile(r"time[ _-]?stamp|click", re.IGNORECASE)
_SMALL_FILE_BYTES = 256 << 10
"""A larger table has a row for each sample, unless its header says otherwise."""


def read_tables(entry: Entry, settings: IngestSettings) -> list[Track]:
    """None for an ordinary table of labels, which the folder's own reader takes."""
    roles = {**label_roles(settings), **_ROLES}

    def is_header(found: Set[str]) -> bool:
        if "start" in found:
            return "phase" in found and ("origin" in found or (settings.annotators and "annotator" in found))
        return found >= {"phase", "at"}

    is_large = entry.file.size > _SMALL_FILE_BYTES and not settings.label_points
    if is_large and not may_have_header(entry, _ROLES | {"at": (f"{INSIDE}.*",)}, bool):
        return []
    sheets = tables_with(entry, roles, is_header)
    tracks = [list(_tracks(chosen_rows(sheet, settings.only_rows), entry, settings)) for sheet in sheets]
    if (
        any(tracks)
        and sheets[0].worksheet
        and sum(map(bool, tracks)) < len(read_label_sheets(entry, settings))
    ):
        raise SurglakeError("its worksheets hold labels of different kinds: save each as a file of its own")
    return [track for found in tracks for track in found]


def tables_with(entry: Entry, roles: Roles, is_header: Callable[[Set[str]], bool]) -> list[Sheet]:
    """If the file cannot be read, the folder's own reader says so where it matters."""
    try:
        return read_sheets(entry, roles, is_header) if may_have_header(entry, roles, is_header) else []
    except SurglakeError:
        return []


def _tracks(sheet: Sheet, entry: Entry, settings: IngestSettings) -> Iterator[Track]:
    if set(PHASE_COLUMNS) <= {title.lower() for title in sheet.header}:
        yield from _exact(sheet, TimeColumns(sheet))
    elif sheet.roles.keys().isdisjoint(("start", "end", "duration")) and (
        clicks := _timestamps(sheet, entry, settings)
    ):
        yield from clicks
    elif settings.annotators and "annotator" in sheet:
        yield from _by_annotator(sheet, settings)


def _groups(sheet: Sheet) -> dict[tuple[str, str], list[int]]:
    """The rows of each video and annotator."""
    groups = defaultdict(list)
    for row, (video, annotator) in enumerate(zip(sheet["video"], sheet["annotator"], strict=True)):
        groups[video or sheet.worksheet, annotator].append(row)
    return groups


def _exact(sheet: Sheet, times: TimeColumns) -> Iterator[Track]:
    """Each row as it stands. One with no origin is new."""
    ends = times.starts if times.ends is None else times.ends
    origins = [cell.lower() or "person" for cell in sheet["origin"]] if "origin" in sheet else None
    for (video, annotator), rows in _groups(sheet).items():
        errors = {row: times.errors[row] for row in rows if row in times.errors}
        errors |= {
            r: "its origin is not file, person or model"
            for r in rows
            if origins and origins[r] not in get_args(Origin)
        }
        errors |= {row: "it ends before it starts" for row in rows if ends[row] < times.starts[row]}
        problems = [f"{sheet.where(row)}: {why}" for row, why in sorted(errors.items())]
        problems += [f"{sheet.where(rows[0])} names no video"] * ("video" in sheet and not video)
        intervals = (
            Interval(
                float(times.starts[row]),
                float(ends[row]),
                sheet["phase"][row],
                cast(Origin, origins[row] if origins else "file"),
            )
            for row in rows
            if row not in errors
        )
        reading = {"in_frames": times.in_frames, "guess": times.guess(rows), "timecode": times.timecode}
        yield Track(
            timeline(sheet.name, intervals, **reading),
            [video] if video else [],
            annotator=annotator,
            is_literal=True,
            problems=(problems or times.mixed_notation(rows))[:20],
        )


def _timestamps(sheet: Sheet, entry: Entry, settings: IngestSettings) -> list[Track]:
    """`video,time,phase` is also a list of starts, or of samples. The first of those begin at 0."""
    sheet, _ = without_model_rows(sheet)
    is_stated = bool(re.match(INSIDE, fold(sheet.title("at"))))
    if not sheet.lines or (settings.label_points == "starts" and not is_stated):
        return []
    try:
        times = TimeColumns(sheet)
    except SurglakeError:
        if is_stated:
            raise
        return []
    if times.names_images:
        return []
    if not is_stated:
        names, groups = np.array(sheet["phase"], object), list(_groups(sheet).values())
        changes = sum(int((names[rows][1:] != names[rows][:-1]).sum()) for rows in groups)
        first = 25 if times.in_frames else 1
        late = sum(bool(times.starts[rows].min() > first) for rows in groups)
        if 2 * changes <= len(names) - len(groups) or not (settings.label_points or 2 * late > len(groups)):
            return []
    tracks = list(_exact(sheet, times))
    is_named = bool(_NAMED_AS_TIMESTAMPS.search(sheet.worksheet or entry.path.stem))
    for track in tracks:
        track.points = "timestamps" if is_stated or is_named else None
        track.annotation = replace(track.annotation, first_frame=settings.first_frame or 0)
    if is_named and not is_stated and not settings.label_points:
        tracks[0].warnings.append(
            f"{sheet.name} was read as moments somewhere inside each phase. If the phases start at those "
            "times, name the column start; if not, name it inside"
        )
    return tracks


def _by_annotator(sheet: Sheet, settings: IngestSettings) -> Iterator[Track]:
    sheet, left_out = without_model_rows(sheet.with_cells("annotator", filled_down(sheet["annotator"])))
    warnings = [f"{sheet.name}: {left_out} of its rows were left out, since a model made them"] * bool(
        left_out
    )
    by_annotator = defaultdict(list)
    for row, annotator in enumerate(sheet["annotator"]):
        by_annotator[annotator].append(row)
    for annotator, own in by_annotator.items():
        labels = LabelSheet(sheet.with_rows(own), settings.model_copy(update={"only_rows": {}}))
        for video, rows in labels.rows_by_video().items():
            found = Recording(video)
            annotation = labels.annotate(rows, found) or Annotation(sheet.name, ())
            videos, said = (
                [name for name in [video or sheet.worksheet] if name],
                [*warnings, *labels.warnings],
            )
            yield Track(
                annotation, videos, "", annotator, is_literal=True, problems=found.problems, warnings=said
            )

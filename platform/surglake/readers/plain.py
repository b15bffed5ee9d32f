"""A user's own folder: videos, frame folders or features, with label tables beside them."""

import re
from collections import defaultdict
from dataclasses import replace

from surglake.readers.collection import Collection
from surglake.readers.folder import Entry, Folder
from surglake.readers.label_columns import read_label_sheets
from surglake.readers.label_sheets import LabelSheet
from surglake.readers.mask_classes import read_mask_classes
from surglake.readers.media import find_media, join_parts, video_id_of
from surglake.readers.names import fold
from surglake.readers.records import Recording
from surglake.readers.sheets import SHEET_SUFFIXES, Sheet
from surglake.readers.video_sheets import give_ids, read_video_sheet
from surglake_schemas.errors import SurglakeError
from surglake_schemas.records import Interval
from surglake_schemas.settings.ingest import IngestSettings

_LABEL_WORDS = re.compile(
    r"(^|[ _.-]+)(labels?|annotations?|phases?|steps?|tools?|gt|preds?|predictions?)$", re.I
)
_OTHER_TABLES = ("videos", "splits", "classes")
_HEADERS = "video,start,end,phase or video,start,phase or frame,phase"


def read(folder: Folder, settings: IngestSettings, predictions: bool = False) -> Collection:
    """A model's output files count as labels only with `predictions`."""
    collection = find_media(folder)
    if any(recording.masks for recording in collection.recordings.values()):
        collection.classes = read_mask_classes(folder)
    if video_sheet := read_video_sheet(folder, "videos"):
        give_ids(collection, video_sheet)
    tables = [
        entry
        for entry in folder.entries
        if entry.suffix in SHEET_SUFFIXES and str(entry.path.with_suffix("")).lower() not in _OTHER_TABLES
    ]
    labels: list[tuple[Entry, LabelSheet]] = []
    for entry, sheets in folder.read_each(lambda entry: read_label_sheets(entry, settings), tables):
        if not sheets:
            _refuse_or_skip(collection, entry, is_alone=len(folder.entries) == 1)
        for sheet in sheets:
            if _is_model_output(sheet) and not predictions:
                collection.warnings.append(f"{sheet.name} was left out: it holds a model's predictions")
            elif sheet.lines or len(sheets) == 1:
                labels.append((entry, LabelSheet(sheet, settings)))
    named = [(parsed, _rows_by_name(collection, folder, entry, parsed)) for entry, parsed in labels]
    _join_files(collection, folder, {name for _, rows in named for name in rows})
    for parsed, rows_by_name in named:
        _attach(collection, parsed, rows_by_name)
    return collection


def _is_model_output(sheet: Sheet) -> bool:
    return [fold(name) for name in sheet.header[:3]] == ["times", "phase", "confidence"]


def _video_named_by(entry: Entry) -> str:
    return video_id_of(entry.path.parent / _LABEL_WORDS.sub("", entry.path.stem))


def _refuse_or_skip(collection: Collection, entry: Entry, is_alone: bool) -> None:
    """Going on without a file that was meant as labels would strip the labels from its videos."""
    is_notes = entry.suffix == ".txt" and not _LABEL_WORDS.search(entry.path.stem)
    is_meant = is_alone or _LABEL_WORDS.search(entry.path.stem) or collection.find(_video_named_by(entry))
    if (is_meant or not entry.file.size) and (is_alone or not is_notes):
        raise SurglakeError(f"{entry.path} has no header that names its columns, such as {_HEADERS}")
    if not is_notes:
        collection.warnings.append(f"{entry.path} was left out: its header is not one of {_HEADERS}")


def _rows_by_name(
    collection: Collection, folder: Folder, entry: Entry, labels: LabelSheet
) -> dict[str, list[int]]:
    rows = dict(labels.rows_by_video())
    if "" in rows:
        if "video" in labels.sheet:
            raise SurglakeError(f"{labels.sheet.where(rows[''][0])} names no video")
        name = labels.sheet.worksheet or _video_named_by(entry)
        if not name and len(collection.recordings) > 1 and collection.has_media:
            raise SurglakeError(f"{labels.sheet.name} needs a column `video` that says whose labels they are")
        only = next(iter(collection.recordings)) if collection.has_media else folder.root.name
        rows[name or only] = rows.pop("")
    return rows


def _join_files(collection: Collection, folder: Folder, labelled: set[str]) -> None:
    """Files make one surgery if labels name their folder, or if they are parts that no label names."""
    in_folder: dict[str, list[Recording]] = defaultdict(list)
    paths = {entry.file: entry.path for entry in folder.entries}
    for recording in collection.recordings.values():
        if len(recording.videos) == 1 and not recording.has_neutral_id:
            in_folder[video_id_of(paths[recording.videos[0]].parent)].append(recording)
    folder_ids = {fold(video_id): video_id for video_id in in_folder if video_id}
    for name in sorted(labelled):
        if not collection.candidates(name) and fold(name) in folder_ids:
            video_id = folder_ids.pop(fold(name))
            collection.merge(in_folder[video_id], video_id)
    join_parts(collection, {r.video_id for name in labelled if (r := collection.find(name))})


def _attach(collection: Collection, labels: LabelSheet, rows_by_name: dict[str, list[int]]) -> None:
    rows_by_id: dict[str, list[int]] = defaultdict(list)
    for name, rows in rows_by_name.items():
        place, recording = labels.sheet.where(rows[0]), collection.to_label(name)
        if recording is None:
            ids = [candidate.video_id for candidate in collection.candidates(name)]
            cause = f"could be {' or '.join(ids[:5])}" if ids else "is not among the videos"
            collection.problems.append(f"{place}: {name!r} {cause}")
            continue
        if len(recording.videos) > 1 and fold(name) != fold(recording.video_id):
            recording.problems.append(
                f"{place} labels one file of several: give times from the first file's start"
            )
        rows_by_id[recording.video_id] += rows
    for video_id, rows in rows_by_id.items():
        recording = collection.recordings[video_id]
        annotation = labels.annotate(rows, recording)
        if annotation is None:
            continue
        earlier = recording.phases if labels.kind == "phase" else recording.tools
        if earlier and earlier.intervals != annotation.intervals:
            recording.problems.append(f"{earlier.file} and {annotation.file} label it differently: keep one")
        elif labels.kind == "phase":
            recording.phases = annotation
        else:
            recording.tools = replace(annotation, spans=(Interval(0, float("inf")),))

"""A user's own folder: videos, frame folders or features, with label tables beside them."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from surglake.readers.collection import Collection
from surglake.readers.folder import Entry, Folder
from surglake.readers.label_columns import read_label_sheets, words_of
from surglake.readers.label_files import ROOT_TABLES, is_named_as_labels, name_unread, video_named_by
from surglake.readers.label_sheets import LabelSheet
from surglake.readers.mask_classes import read_mask_classes
from surglake.readers.media import find_media, join_parts, video_id_of
from surglake.readers.names import SPLIT_NAMES, fold
from surglake.readers.records import Recording
from surglake.readers.row_choice import with_video_column, without_model_rows
from surglake.readers.sheet_forms import read_headerless, read_phase_columns
from surglake.readers.sheets import SHEET_SUFFIXES, Sheet, timed_worksheets
from surglake.readers.video_sheets import give_ids, read_video_sheet
from surglake_schemas.errors import SurglakeError
from surglake_schemas.records import Interval, Split
from surglake_schemas.settings.ingest import IngestSettings

_HEADERS = "video,start,end,phase or video,start,phase or frame,phase"
_OTHER_SIGNALS = re.compile("tool|instrument|skill|blood|smoke", re.IGNORECASE)


def read(folder: Folder, settings: IngestSettings, predictions: bool = False) -> Collection:
    """A model's output counts as labels only with `predictions`."""
    collection = find_media(folder)
    if any(recording.masks for recording in collection.recordings.values()):
        collection.classes = read_mask_classes(folder)
    if video_sheet := read_video_sheet(folder, "videos"):
        give_ids(collection, video_sheet)
    labels: list[tuple[str, LabelSheet, Split | None]] = []
    for entry, sheet, split in _tables(collection, folder, settings):
        name = sheet.worksheet or video_named_by(entry, collection)
        sheet, left_out = (sheet, 0) if predictions else without_model_rows(sheet)
        if left_out:
            what = f"{left_out} of its rows were" if sheet.lines else "it was"
            collection.warnings.append(
                f"{sheet.name}: {what} left out, since a model's predictions are not labels"
            )
        if sheet.lines or not left_out:
            parsed = LabelSheet(
                sheet if collection.find(name) else with_video_column(sheet, collection), settings
            )
            collection.warnings += parsed.warnings
            labels.append((name, parsed, split))
    named = [
        (parsed, _rows_by_name(collection, folder, name, parsed), split) for name, parsed, split in labels
    ]
    _join_files(collection, folder, {name for _, rows, _ in named for name in rows})
    for parsed, rows_by_name, split in named:
        _attach(collection, parsed, rows_by_name, split)
    return collection


def _tables(
    collection: Collection, folder: Folder, settings: IngestSettings
) -> Iterator[tuple[Entry, Sheet, Split | None]]:
    """Every table of labels, with the split that a list such as `train.txt` gives. The rest are named."""
    entries, is_alone = folder.without(ROOT_TABLES).entries, len(folder.entries) == 1
    unread = [entry for entry in entries if entry.suffix not in SHEET_SUFFIXES]
    tables = (entry for entry in entries if entry.suffix in SHEET_SUFFIXES)
    found = dict(folder.read_each(lambda entry: read_label_sheets(entry, settings), tables))
    has_labels = any(found.values())
    for entry, sheets in found.items():
        is_one_videos = bool(collection.find(video_named_by(entry, collection)))
        is_meant, split = is_alone or is_named_as_labels(entry), None
        if not sheets and not _OTHER_SIGNALS.search(entry.path.stem):
            sheets = read_headerless(entry, is_one_videos or is_meant)
            split = SPLIT_NAMES.get(words_of(entry.path.stem).partition(" ")[0])
        if not sheets and (is_meant or not has_labels):
            sheets = read_phase_columns(entry, is_meant)
        if not sheets and entry.suffix == ".txt" and not is_meant:
            unread.append(entry)
        elif not sheets and (is_meant or is_one_videos or not entry.file.size):
            # Going on without a file that was meant as labels would strip the labels from its videos.
            raise SurglakeError(f"{entry.path} has no header that names its columns, such as {_HEADERS}")
        else:
            skipped = [f"{entry.path} [{title}]" for title in _skipped_worksheets(entry, sheets)]
            for name in skipped if sheets else [entry.path]:
                collection.warnings.append(f"{name} was left out: its header is not one of {_HEADERS}")
        yield from ((entry, sheet, split) for sheet in sheets if sheet.lines or len(sheets) == 1)
    name_unread(collection, folder, unread)


def _skipped_worksheets(entry: Entry, sheets: list[Sheet]) -> list[str]:
    titles = {sheet.worksheet for sheet in sheets} - {""}
    return [title for title in timed_worksheets(entry) if title not in titles] if titles else []


def _rows_by_name(
    collection: Collection, folder: Folder, name: str, labels: LabelSheet
) -> dict[str, list[int]]:
    """`name` is the video that the file or worksheet is named after, if any."""
    rows = dict(labels.rows_by_video())
    if "" in rows:
        if "video" in labels.sheet:
            raise SurglakeError(f"{labels.sheet.where(rows[''][0])} names no video")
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


def _attach(
    collection: Collection, labels: LabelSheet, rows_by_name: dict[str, list[int]], split: Split | None
) -> None:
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
            recording.phases, recording.split = annotation, split or recording.split
        else:
            recording.tools = replace(annotation, spans=(Interval(0, float("inf")),))

"""A user's own folder: videos, frame folders or features, with label tables beside them."""

from collections import defaultdict

from surglake.readers.collection import Collection
from surglake.readers.folder import Folder
from surglake.readers.mask_classes import read_mask_classes
from surglake.readers.media import find_media, join_parts, video_id_of
from surglake.readers.names import VideoNames, fold
from surglake.readers.records import Recording
from surglake.readers.sheets.label_sheets import LabelSheet
from surglake.readers.sheets.label_tables import LabelTable, find_tables
from surglake.readers.sheets.row_choice import with_video_column, without_model_rows
from surglake.readers.sheets.video_sheets import give_ids, read_video_sheet
from surglake_schemas.errors import SurglakeError
from surglake_schemas.records import Split
from surglake_schemas.settings.ingest import IngestSettings

_HAS_LEFT = "it has left the folder, and keeps its stored labels. To change them, ingest the label file alone"


def read(folder: Folder, settings: IngestSettings, predictions: bool, stored: VideoNames) -> Collection:
    """A model's output counts as labels only with `predictions`."""
    collection = find_media(folder)
    if any(recording.masks for recording in collection.recordings.values()):
        collection.classes = read_mask_classes(folder)
    read_tables(collection, folder, settings, predictions, stored)
    return collection


def read_tables(
    collection: Collection, folder: Folder, settings: IngestSettings, predictions: bool, stored: VideoNames
) -> None:
    collection.stored = stored
    if video_sheet := read_video_sheet(folder, "videos"):
        give_ids(collection, video_sheet)
    labels = [
        (table, parsed)
        for table in find_tables(collection, folder, settings)
        if (parsed := _parsed(collection, table, settings, predictions))
    ]
    named = [_rows_by_name(collection, folder, table.video, parsed) for table, parsed in labels]
    _join_files(collection, folder, {name for rows in named for name in rows})
    for (table, parsed), rows_by_name in zip(labels, named, strict=True):
        _attach(collection, parsed, rows_by_name, table.split)
        collection.warnings += parsed.warnings


def _parsed(
    collection: Collection, table: LabelTable, settings: IngestSettings, predictions: bool
) -> LabelSheet | None:
    sheet, left_out = (table.sheet, 0) if predictions else without_model_rows(table.sheet)
    if left_out:
        what = f"{left_out} of its rows were" if sheet.lines else "it was"
        collection.warnings.append(
            f"{sheet.name}: {what} left out, since a model's predictions are not labels"
        )
        if not sheet.lines:
            return None
    return LabelSheet(
        sheet if collection.find(table.video) else with_video_column(sheet, collection), settings
    )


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
        name = name or (next(iter(collection.recordings)) if collection.has_media else folder.root.name)
        rows[name] = rows.pop("")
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
            cause = f"could be {' or '.join(ids)}" if ids else "is not among the videos"
            if not ids and collection.has_left(name):
                collection.warnings.append(f"{name}: {_HAS_LEFT}")
            else:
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
            recording.tools = annotation

"""Cholec80: `videos/video01.mp4`, with `video01-phase.txt` and `video01-tool.txt` in any folder."""

import re

import numpy as np

from surglake.readers.collection import Collection
from surglake.readers.folder import Entry, Folder
from surglake.readers.intervals import runs, sampling_step, spans
from surglake.readers.layouts.frame_labels import attach_frame_labels
from surglake.readers.media import find_media
from surglake.readers.names import tidy
from surglake.readers.records import Annotation
from surglake.readers.sheets.sheet import SHEET_SUFFIX, require_sheet
from surglake.readers.sheets.times import parse_frames, parse_times
from surglake_schemas.errors import SurglakeError
from surglake_schemas.procedures import CHOLEC80_PHASES, CHOLEC80_TOOLS
from surglake_schemas.settings.ingest import IngestSettings

FPS = 25.0
PHASE_FILES = rf"(video\d+)-phase{SHEET_SUFFIX}"
LABEL_FILES = rf"video\d+-(phase|tool|timestamp){SHEET_SUFFIX}"
_LAST_TRAIN_AND_VAL = {"40/8/32": (40, 48), "32/8/40": (32, 40), "40/40": (40, 40)}


def matches(folder: Folder) -> bool:
    return bool(folder.matching(PHASE_FILES))


def read(folder: Folder, settings: IngestSettings) -> Collection:
    collection = find_media(folder, by_file_name=True)
    collection.phases = list(CHOLEC80_PHASES)
    phase_files = {entry: match[1] for entry, match in folder.matching(PHASE_FILES)}
    attach_frame_labels(collection, folder, phase_files, FPS, settings)
    tool_files = {
        e: r
        for e, m in folder.matching(rf"(video\d+)-tool{SHEET_SUFFIX}")
        if (r := collection.to_label(m[1]))
    }
    for entry, tools in folder.read_each(read_tools, tool_files):
        if isinstance(tools, str):
            tool_files[entry].problems.append(tools)
        else:
            tool_files[entry].tools = tools
            collection.tools = list(CHOLEC80_TOOLS)
    last_train, last_val = _LAST_TRAIN_AND_VAL.get(settings.split, _LAST_TRAIN_AND_VAL["40/8/32"])
    for recording in collection.recordings.values():
        recording.source_fps = FPS
        if (match := re.fullmatch(r"video(\d\d)", recording.video_id, re.IGNORECASE)) and int(match[1]) <= 80:
            number = int(match[1])
            recording.split = "train" if number <= last_train else "val" if number <= last_val else "test"
    return collection


def read_tools(entry: Entry) -> Annotation | str:
    """A frame column, then a column of 0 and 1 for each tool. Returns the problem if there is one."""
    try:
        sheet = require_sheet(entry, {"frame": ("frame",)}, "frame")
    except SurglakeError as error:
        return str(error)
    columns = {
        tidy(name): cells
        for position, (name, cells) in enumerate(zip(sheet.header, sheet.columns, strict=True))
        if name and position != sheet.roles["frame"] and {"0", "1", "0.0", "1.0"} & set(cells)
    }
    frames, errors = parse_frames(sheet["frame"])
    present = {}
    for name, cells in columns.items():
        values, _ = parse_times(cells, 1.0, ".")
        wrong = np.flatnonzero((values != 0) & (values != 1))
        errors |= {int(row): f"{cells[row][:40]!r} under {name} is not 0 or 1" for row in wrong[:1]}
        present[name] = values == 1
    frames, rows = np.unique(frames, return_index=True)
    if not errors and len(rows) < len(sheet.lines):
        errors = {min(set(range(len(sheet.lines))) - set(rows.tolist())): "its frame is listed twice"}
    if errors or not columns or not len(rows):
        return (
            f"{sheet.where(min(errors))}: {errors[min(errors)]}" if errors else f"{sheet.name} lists no tools"
        )
    step = sampling_step(frames)
    intervals = tuple(
        i for name in columns for i in runs(frames, np.where(present[name][rows], name, ""), step)
    )
    return Annotation(sheet.name, intervals, True, int(frames[0] == 1), step, spans(frames, step))

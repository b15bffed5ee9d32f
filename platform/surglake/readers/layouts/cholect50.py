"""CholecT50: `videos/VID01/000000.png` at 1 fps, and `labels/VID01.json` with rows for each frame."""

from typing import Annotated

import numpy as np
from pydantic import BaseModel, Field, NonNegativeInt

from surglake.readers.collection import Collection
from surglake.readers.folder import Folder
from surglake.readers.intervals import runs, spans
from surglake.readers.layouts.json_labels import attach_json_labels
from surglake.readers.media import find_media
from surglake.readers.records import Annotation, Recording
from surglake_schemas.procedures import CHOLEC80_PHASES, CHOLEC80_TOOLS
from surglake_schemas.records import Interval
from surglake_schemas.settings.ingest import IngestSettings

LABEL_FILES = r"(VID\d+)\.json"
_INSTRUMENT, _PHASE = 1, -1
"""Positions in a row."""
_CHOLEC80_NAMES = {
    "preparation": "Preparation",
    "carlot-triangle-dissection": "CalotTriangleDissection",
    "clipping-and-cutting": "ClippingCutting",
    "gallbladder-dissection": "GallbladderDissection",
    "gallbladder-packaging": "GallbladderPackaging",
    "cleaning-and-coagulation": "CleaningCoagulation",
    "gallbladder-extraction": "GallbladderRetraction",
    **{tool.lower(): tool for tool in CHOLEC80_TOOLS},
}
"""With Cholec80's names, a model from either dataset can be scored on the other."""


class _Categories(BaseModel):
    phase: dict[int, str]
    instrument: dict[int, str] = {}


class _Document(BaseModel):
    categories: _Categories
    annotations: dict[NonNegativeInt, list[Annotated[list[float], Field(min_length=3)]]]


def matches(folder: Folder) -> bool:
    return bool(folder.matching(LABEL_FILES))


def read(folder: Folder, settings: IngestSettings) -> Collection:
    collection = find_media(folder, by_file_name=True)
    collection.phases, collection.tools = list(CHOLEC80_PHASES), list(CHOLEC80_TOOLS[:6])
    attach_json_labels(collection, folder, LABEL_FILES, _Document, _attach)
    return collection


def _attach(recording: Recording, document: _Document, file: str) -> None:
    rows = {frame: rows for frame, rows in sorted(document.annotations.items()) if rows}
    frames = np.array(list(rows), np.float64)
    phase_names: dict[float, str] = {-1: ""}
    phase_names |= {i: _CHOLEC80_NAMES.get(name, name) for i, name in document.categories.phase.items()}
    for frame, frame_rows in rows.items():
        if frame_rows[0][_PHASE] not in phase_names:
            recording.problems.append(f"{file} frame {frame}: there is no phase {frame_rows[0][_PHASE]:g}")
            return
    phases = runs(frames, [phase_names[frame_rows[0][_PHASE]] for frame_rows in rows.values()], step=1)
    tools: list[Interval] = []
    for tool_id, name in document.categories.instrument.items():
        seen = [any(row[_INSTRUMENT] == tool_id for row in frame_rows) for frame_rows in rows.values()]
        tools += runs(frames, np.where(seen, _CHOLEC80_NAMES.get(name, name), ""), step=1)
    recording.source_fps = 1.0
    recording.phases = Annotation(file, phases, True, None, 1, spans(frames, 1)) if phases else None
    recording.tools = Annotation(file, tuple(tools), True, None, 1, spans(frames, 1)) if tools else None

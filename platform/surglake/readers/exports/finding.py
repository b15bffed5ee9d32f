"""Find the exports among a source's files, by what they begin with."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any

from pydantic import TypeAdapter, ValidationError

from surglake.readers.exports import anvil, boris, cvat, elan, label_studio, sheets
from surglake.readers.exports.note import NOTES_FILE, Note, cholec80_file
from surglake.readers.exports.safe_xml import read_xml
from surglake.readers.exports.track import Track
from surglake.readers.folder import IMAGE_SUFFIXES, Entry, Folder
from surglake.readers.sheets.sheet import SHEET_SUFFIXES, read_text
from surglake_schemas.errors import SurglakeError
from surglake_schemas.settings.ingest import IngestSettings

_OWN_SUFFIXES = (".anvil", ".eaf", ".boris")
_FEWEST_FRAMES = 1000
_HEAD_BYTES = 65536
_SIGNS = {
    ".xml": re.compile(rb"<annotations>\s*<version>|<ANNOTATION_DOCUMENT|<annotation>\s*<head>"),
    ".json": re.compile(
        rb'"timelinelabels"|"surglake":|"(completed_by|was_cancelled|annotation_id|lead_time|drafts)"\s*:'
    ),
}


@dataclass
class Exports:
    tracks: dict[Entry, list[Track]] = field(default_factory=dict)
    broken: dict[Entry, str] = field(default_factory=dict)
    """Why each could not be read."""
    notes: dict[Entry, list[Note]] = field(default_factory=dict)
    """Those that go with Cholec80's files."""
    noted_files: dict[tuple[str, str], Entry] = field(default_factory=dict)
    """By a note's video and `phase` or `tool`: those of its files that the layout would not read."""


def split_off_exports(
    folder: Folder, candidates: Sequence[Entry], settings: IngestSettings, with_sheets: bool
) -> tuple[Folder, Exports]:
    """The folder without its exports, and what they hold. `candidates` are the files that may be some."""
    exports, paths = Exports(), {entry.path: entry for entry in candidates}

    def read(entry: Entry) -> None:
        try:
            if entry.path.name == NOTES_FILE:
                exports.notes[entry] = TypeAdapter(list[Note]).validate_json(read_text(entry))
            elif tracks := _read(entry, settings, with_sheets):
                exports.tracks[entry] = tracks
        except ValidationError as error:
            first = error.errors()[0]
            exports.broken[entry] = f"{' '.join([str(entry.path), *map(str, first['loc'])])}: {first['msg']}"
        except SurglakeError as error:
            is_named = str(error).startswith(str(entry.path))
            exports.broken[entry] = str(error) if is_named else f"{entry.path}: {error}"

    suffixes = (*_OWN_SUFFIXES, *_SIGNS, *SHEET_SUFFIXES)
    # There may be a file beside every frame.
    frames = {entry.path.with_suffix("") for entry in candidates if entry.suffix in IMAGE_SUFFIXES}
    likely = (
        entry
        for entry in candidates
        if entry.suffix in suffixes
        and (len(frames) < _FEWEST_FRAMES or entry.path.with_suffix("") not in frames)
    )
    list(folder.read_each(read, likely))
    exports.tracks = {entry: exports.tracks[entry] for entry in candidates if entry in exports.tracks}
    for entry, notes in exports.notes.items():
        for note, kind in product(notes, ("phase", "tool")):
            if noted := paths.get(entry.path.parent / cholec80_file(note.video, kind)):
                exports.noted_files[note.video, kind] = noted
    taken = {*exports.tracks, *exports.broken, *exports.notes, *exports.noted_files.values()}
    return Folder(folder.root, [entry for entry in folder.entries if entry not in taken]), exports


def _read(entry: Entry, settings: IngestSettings, with_sheets: bool) -> list[Track]:
    file = str(entry.path)
    try:
        if entry.suffix in SHEET_SUFFIXES:
            return boris.read_tables(entry) or (sheets.read_tables(entry, settings) if with_sheets else [])
        if entry.suffix in _SIGNS:
            with entry.file.location.open() as opened:
                if not _SIGNS[entry.suffix].search(opened.read(_HEAD_BYTES).replace(b"\0", b"")):
                    return []
    except OSError:
        return []  # Someone else's file must not stop the run.
    if entry.suffix == ".boris":
        return boris.read_project(_json(read_text(entry)), file)
    if entry.suffix == ".json":
        text = read_text(entry)
        return (
            label_studio.read(_json(text), file, settings.source_fps)
            if re.search('"timelinelabels"|"surglake":', text)
            else []
        )
    root = read_xml(entry)
    if root.tag == "annotations":
        return cvat.read(root, file, settings.label_track)
    return elan.read(root, file) if root.tag == "ANNOTATION_DOCUMENT" else anvil.read(root, file)


def _json(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise SurglakeError(f"it is not valid JSON: {error}") from error

"""Find a plain folder's tables of labels, whatever their form, and name the files that were passed over."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from surglake.readers.collection import Collection
from surglake.readers.folder import Entry, Folder
from surglake.readers.label_files import ROOT_TABLES, is_named_as_labels, name_unread, video_named_by
from surglake.readers.names import SPLIT_NAMES
from surglake.readers.sheets.headerless import read_headerless
from surglake.readers.sheets.label_columns import read_label_sheets, words_of
from surglake.readers.sheets.phase_columns import read_phase_columns
from surglake.readers.sheets.sheet import SHEET_SUFFIXES, Sheet, timed_worksheets
from surglake_schemas.errors import SurglakeError
from surglake_schemas.records import Split
from surglake_schemas.settings.ingest import IngestSettings

_HEADERS = "video,start,end,phase or video,start,phase or frame,phase"
_NOT_PHASES = re.compile("tool|instrument|skill", re.IGNORECASE)


class LabelTable(NamedTuple):
    sheet: Sheet
    video: str
    """That its file or worksheet is named after, if any."""
    split: Split | None = None
    """From the name of a list such as `train.txt`."""


def find_tables(collection: Collection, folder: Folder, settings: IngestSettings) -> Iterator[LabelTable]:
    entries, is_alone = folder.without(ROOT_TABLES).entries, len(folder.entries) == 1
    unread = [entry for entry in entries if entry.suffix not in SHEET_SUFFIXES]
    candidates = (entry for entry in entries if entry.suffix in SHEET_SUFFIXES)
    usual = dict(folder.read_each(lambda entry: read_label_sheets(entry, settings), candidates))
    has_labels = any(usual.values())
    for entry, sheets in usual.items():
        video, is_meant = video_named_by(entry, collection), is_alone or is_named_as_labels(entry)
        is_one_videos = bool(collection.find(video))
        if not sheets and not _NOT_PHASES.search(entry.path.stem):
            if listed := read_headerless(entry, is_meant or is_one_videos):
                split = SPLIT_NAMES.get(words_of(entry.path.stem).partition(" ")[0])
                yield LabelTable(
                    listed, video_named_by(entry, collection, bare=not collection.has_media), split
                )
                continue
            try:
                sheets = read_phase_columns(entry, is_meant, collection) if is_meant or not has_labels else []
            except SurglakeError as error:
                if is_meant:
                    raise
                collection.warnings.append(f"Left out: {error}")
                continue
        if not sheets and entry.suffix == ".txt" and not is_meant:
            unread.append(entry)
        elif not sheets and (is_meant or is_one_videos or not entry.file.size):
            # Going on without a file that was meant as labels would strip the labels from its videos.
            raise SurglakeError(f"{entry.path} has no header that names its columns, such as {_HEADERS}")
        else:
            collection.warnings += [
                f"{name} was left out: its header is not one of {_HEADERS}"
                for name in _skipped(entry, sheets)
            ]
        yield from (LabelTable(s, s.worksheet or video) for s in sheets if s.lines or len(sheets) == 1)
    name_unread(collection, folder, unread)


def _skipped(entry: Entry, sheets: list[Sheet]) -> list[str]:
    """The file if none of it was read; else those of its other worksheets that seem to hold labels."""
    if not sheets:
        return [str(entry.path)]
    titles = {sheet.worksheet for sheet in sheets} - {""}
    return (
        [f"{entry.path} [{title}]" for title in timed_worksheets(entry) if title not in titles]
        if titles
        else []
    )

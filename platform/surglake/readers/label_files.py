"""What a file's name and first lines say about it: whether it holds labels, and whose."""

import re
from collections.abc import Iterable
from pathlib import PurePosixPath

from surglake.readers.collection import Collection
from surglake.readers.folder import Entry, Folder
from surglake.readers.media import video_id_of
from surglake.readers.sheets import SHEET_SUFFIXES, WORKBOOK_SUFFIXES

ROOT_TABLES = rf"^(videos|splits|classes)({'|'.join(map(re.escape, SHEET_SUFFIXES))})"
_WORD = r"(?:labels?|annotations?|phases?|steps?|tools?|gt|preds?|predictions?)"
_LAST_WORD = re.compile(rf"(^|[ _.-]+){_WORD}$", re.IGNORECASE)
_ANY_WORD = re.compile(rf"(?:^|[ _./-])(?:{_WORD}|ground[ _-]?truth)(?=$|[ _./-]|\d)", re.IGNORECASE)
_ANNOTATION_TOOLS = (".anvil", ".eaf", ".boris", ".vtt", ".srt", ".edl", ".textgrid")
_TEXTS = (".json", ".jsonl", ".ndjson", ".xml", ".yaml", ".yml", ".csv", ".tsv", ".txt")
_BINARIES = (*WORKBOOK_SUFFIXES, ".parquet", ".mat", ".pkl", ".pickle", ".npz", ".h5", ".numbers", ".docx")
_SPEAKS_OF_LABELS = re.compile(
    r"""["'<](\w*(annotation|phase|label)s?|steps|segments)["'>\s]""", re.IGNORECASE
)
_TIMED_LINE = re.compile(r"^\d+[ ,;\t]+\S|\d:\d\d\b|[ ,;\t]\d+$")
_HEAD_BYTES = 16384
_SHOWN_FILES = 5


def is_named_as_labels(entry: Entry) -> bool:
    return bool(_LAST_WORD.search(entry.path.stem))


def video_named_by(entry: Entry, collection: Collection) -> str:
    """`case1_labels.csv` names case1. So does `phases/labels_case1_annotation.csv`, if that finds a video."""
    plain = video_id_of(entry.path.parent / _LAST_WORD.sub("", entry.path.stem))
    parts = (_ANY_WORD.sub("", part).strip(" _.-") for part in entry.path.with_suffix("").parts)
    bare = video_id_of(PurePosixPath(*parts))
    return bare if not collection.candidates(plain) and collection.candidates(bare) else plain


def name_unread(collection: Collection, folder: Folder, entries: Iterable[Entry]) -> None:
    """Warn of those among `entries` that look like labels."""
    candidates = [entry for entry in entries if entry.suffix in (*_ANNOTATION_TOOLS, *_TEXTS, *_BINARIES)]
    paths = [str(entry.path) for entry, is_so in folder.read_each(_looks_like_labels, candidates) if is_so]
    if paths:
        more = f" and {len(paths) - _SHOWN_FILES} more" if len(paths) > _SHOWN_FILES else ""
        collection.warnings.append(
            f"Not read, though they look like labels: {', '.join(paths[:_SHOWN_FILES])}{more}. "
            "To load phases, save them as a table with the header video,start,end,phase, in a plain folder"
        )


def _looks_like_labels(entry: Entry) -> bool:
    if entry.suffix in _ANNOTATION_TOOLS:
        return True
    if entry.suffix in _BINARIES:
        return entry.suffix == ".parquet" or bool(_ANY_WORD.search(str(entry.path)))
    if _ANY_WORD.search(entry.path.stem):
        return True
    with entry.file.location.open() as file:
        head = file.read(_HEAD_BYTES).replace(b"\0", b"").decode("latin-1")
    if entry.suffix not in SHEET_SUFFIXES:
        return bool(_SPEAKS_OF_LABELS.search(head))
    lines = [line.strip() for line in head.splitlines() if line.strip()]
    has_header = bool(lines) and bool(
        re.search(r"(^|[,;\t])\"?(phase|step|label)s?\b", lines[0], re.IGNORECASE)
    )
    is_list = entry.suffix == ".txt" and 2 * sum(bool(_TIMED_LINE.search(line)) for line in lines) > len(
        lines
    )
    return len(lines) > 1 and (has_header or is_list or 2 * len(set(lines)) <= len(lines))

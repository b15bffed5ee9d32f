"""What a file's name and first lines say about it: whether it holds labels, and whose."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import PurePosixPath

from surglake.readers.collection import Collection
from surglake.readers.folder import Entry, Folder
from surglake.readers.media import video_id_of
from surglake.readers.sheets.sheet import SHEET_SUFFIXES, WORKBOOK_SUFFIXES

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


def video_named_by(entry: Entry, collection: Collection, bare: bool = False) -> str:
    """`case1_labels.csv` names case1. So does `gt/labels_case1.csv`, if that finds a video or with `bare`."""
    plain = video_id_of(entry.path.parent / _LAST_WORD.sub("", entry.path.stem))
    parts = (_ANY_WORD.sub("", part).strip(" _.-") for part in entry.path.with_suffix("").parts)
    stripped = video_id_of(PurePosixPath(*parts))
    return (
        stripped if bare or (not collection.candidates(plain) and collection.candidates(stripped)) else plain
    )


def name_unread(collection: Collection, folder: Folder, entries: Iterable[Entry]) -> None:
    """Warn of those among `entries` that look like labels."""
    series = defaultdict(list)
    for entry in entries:
        if entry.suffix in (*_ANNOTATION_TOOLS, *_TEXTS, *_BINARIES):
            series[re.sub(r"\d+", "0", str(entry.path))].append(entry)
    # There may be a file beside every frame, so a few speak for their numbered series.
    samples = {entry: key for key, members in series.items() for entry in members[:_SHOWN_FILES]}
    keys = dict.fromkeys(
        samples[entry] for entry, is_so in folder.read_each(_looks_like_labels, samples) if is_so
    )
    paths = [str(entry.path) for key in keys for entry in series[key]]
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
    try:
        with entry.file.location.open() as file:
            head = file.read(_HEAD_BYTES).replace(b"\0", b"").decode("latin-1")
    except OSError:
        return False  # Someone else's file must not stop the run.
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

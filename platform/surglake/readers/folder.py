"""One listing of the source, which all readers share."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import TypeVar

from natsort import natsorted
from pyarrow import fs

from surglake.storage import File, Location
from surglake_schemas.errors import UsageError

DICOM_SUFFIXES = (".dcm", ".dicom")
VIDEO_SUFFIXES = frozenset(
    [
        ".mp4",
        ".m4v",
        ".mov",
        ".3gp",
        ".mkv",
        ".webm",
        ".avi",
        ".ts",
        ".mts",
        ".m2ts",
        ".m2t",
        ".mpg",
        ".mpeg",
        ".ps",
        ".vob",
        ".m2v",
        ".mxf",
        ".wmv",
        ".asf",
        ".flv",
        ".dv",
        ".ogv",
        ".h264",
        ".264",
        ".h265",
        ".hevc",
        *DICOM_SUFFIXES,
    ]
)
IMAGE_SUFFIXES = frozenset((".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp"))
_LITTER = re.compile(r"(^|/)(\.|~\$|__MACOSX/|@eaDir/|\$RECYCLE\.BIN/)")
_CASE_SHEET = re.compile(r"(videos|splits)\.(csv|tsv|txt|xls[xm]?|ods)", re.IGNORECASE)
T = TypeVar("T")


@dataclass(frozen=True)
class Entry:
    path: PurePosixPath
    """Relative to the source, with accents in composed form."""
    file: File

    @property
    def suffix(self) -> str:
        return self.path.suffix.lower()


@dataclass(frozen=True)
class Folder:
    root: Location
    entries: list[Entry]
    """In natural order."""

    @classmethod
    def of(cls, source: Location) -> "Folder":
        """A single file counts as a folder that holds only it. Hidden files and lakes are left out."""
        try:
            root, files = source.parent, [source.stat()]
        except FileNotFoundError:
            root, files = source, source.walk()
        if not files and not source.exists():
            raise UsageError(f"There is no file or folder {source}")
        paths = {unicodedata.normalize("NFC", f.location.uri[len(root.uri) :].lstrip("/")): f for f in files}
        lakes = tuple({m[1] for path in paths if (m := re.match(r"(.*/)videos/_delta_log/", path))})
        kept = [path for path in paths if not _LITTER.search(path) and not path.startswith(lakes)]
        return cls(root, [Entry(PurePosixPath(path), paths[path]) for path in natsorted(kept)])

    def with_sheets_beside(self) -> "Folder":
        """For one video: with the sheets in its folder that would describe it, were the folder ingested."""
        listing = self.root.filesystem.get_file_info(fs.FileSelector(self.root.path))
        names = (info.base_name for info in listing if info.is_file and _CASE_SHEET.fullmatch(info.base_name))
        sheets = [Entry(PurePosixPath(name), (self.root / name).stat()) for name in sorted(names)]
        return Folder(self.root, [*self.entries, *sheets])

    def matching(self, pattern: str) -> list[tuple[Entry, re.Match[str]]]:
        """The files whose path ends in `pattern`, from the start of a name and in any letter case."""
        search = re.compile(f"(?:^|/)(?:{pattern})$", re.IGNORECASE).search
        return [(entry, match) for entry in self.entries if (match := search(str(entry.path)))]

    def without(self, pattern: str) -> "Folder":
        dropped = {entry.path for entry, _ in self.matching(pattern)}
        return Folder(self.root, [entry for entry in self.entries if entry.path not in dropped])

    def read_each(self, read: Callable[[Entry], T], entries: Iterable[Entry]) -> Iterable[tuple[Entry, T]]:
        """In order. On S3 a few files are fetched at once, since small reads are all waiting."""
        waiting = list(entries)
        width = 1 if self.root.is_local else 16
        with ThreadPoolExecutor(width) as pool:
            for start in range(0, len(waiting), width):
                batch = waiting[start : start + width]
                yield from zip(batch, pool.map(read, batch), strict=True)

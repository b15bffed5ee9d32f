"""Names as people type them: the same video or phase, spelt a little differently."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Set
from pathlib import PurePosixPath

from surglake.readers.folder import VIDEO_SUFFIXES
from surglake_schemas.records import Split

SPLIT_NAMES: dict[str, Split] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
CONTAINERS = {
    "videos",
    "video",
    "frames",
    "images",
    "features",
    "masks",
    "labels",
    "annotations",
    *SPLIT_NAMES,
}
"""Folders that say nothing of which surgery a file is."""


_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}


def tidy(name: str) -> str:
    """Composed accents, single spaces, and no full-width or invisible characters."""
    visible = re.sub(r"\x1b\[[0-9;]*m|[\x00-\x08\x0e-\x1b\u200b\ufeff]", "", name.translate(_FULL_WIDTH))
    return " ".join(unicodedata.normalize("NFC", visible).split())


def fold(name: str) -> str:
    """Equal for names that differ only in letter case, accents, spacing or punctuation."""
    letters = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", tidy(name))).casefold()
    between_digits = re.sub(r"(?<=\d)[\s_./:-]+(?=\d)", "\x00", letters)
    return re.sub(r"""[\s_./:,;'"()\[\]-]""", "", between_digits) or letters


def folders_of(name: str) -> list[str]:
    """The folders in a name that tell surgeries apart, innermost first."""
    folders = name.replace("\\", "/").split("/")[-2::-1]
    return [fold(folder) for folder in folders if folder.strip(".") and folder.lower() not in CONTAINERS]


def frame_number(name: str) -> int | None:
    """The last number in an image's name."""
    digits = re.findall(r"\d{1,15}", PurePosixPath(name).stem)
    return int(digits[-1]) if digits else None


def file_stem(video_id: str) -> str:
    """For a file that is named after a video. It cannot be hidden, or lie in another folder."""
    return re.sub(r"^\.|[%/\\\x00-\x1f]", lambda unsafe: f"%{ord(unsafe[0]):02X}", video_id)


def without_video_suffix(name: str) -> str:
    stem, dot, suffix = name.rpartition(".")
    return stem if f".{suffix.lower()}" in (*VIDEO_SUFFIXES, ".npy") and dot else name


class VideoNames:
    """Finds the one video that a label file or a sheet means, trying stricter spellings first."""

    def __init__(self, video_ids: Iterable[str] = ()) -> None:
        self._ids: dict[tuple[int, str], dict[str, None]] = defaultdict(dict)
        for video_id in video_ids:
            self.add(video_id, video_id)

    def add(self, name: str, video_id: str) -> None:
        keys = _spellings(name)
        for key in (*enumerate(keys), (len(keys), _bare(keys[-1]))):
            self._ids[key][video_id] = None

    def find(self, name: str) -> Set[str]:
        """One id if the name is known; if it is ambiguous several, in the order in which they were added."""
        if exact := self._ids.get((0, name)):
            return exact.keys()
        keys = _spellings(name)
        # "4" and "video_4" are one video, but "case4" and "video4" are two.
        loose = (len(keys), keys[-1]) if keys[-1].isdigit() else (len(keys) - 1, _bare(keys[-1]))
        return next((self._ids[key] for key in (*enumerate(keys), loose) if key in self._ids), {}).keys()


def _spellings(name: str) -> list[str]:
    path = tidy(name).replace("\\", "/")
    exact = without_video_suffix(path)
    last = fold(exact.rpartition("/")[2])
    return [path, exact, fold(exact), last, re.sub(r"(?<!\d)0+(?=\d)", "", last)]


def _bare(key: str) -> str:
    return re.sub(r"^(video|vid|case)(?=\d+$)", "", key)

"""Lists with no header: of images or frames with their phases, or of one phase for each frame."""

import re
from itertools import pairwise, takewhile

import numpy as np

from surglake.readers.folder import IMAGE_SUFFIXES, Entry
from surglake.readers.sheets.sheet import WORKBOOK_SUFFIXES, Sheet, read_text

_GAP, _NAME = r'"?(?: *[,;\t|] *| +)"?', r'([^,;\t|"]*)"?'
_IMAGE_ROW = re.compile(rf'"?(.+(?:{"|".join(map(re.escape, sorted(IMAGE_SUFFIXES)))})){_GAP}{_NAME}', re.I)
_FRAME_ROW = re.compile(rf'"?(\d{{1,9}}){_GAP}{_NAME}')
_SEVERAL_NUMBERS = re.compile(r"[\d.]+ +[\d. ]+")
_LONGEST_LINE = 1000


def read_headerless(entry: Entry, may_list_frames: bool) -> Sheet | None:
    """Image names speak for themselves. Numbers are frames only in a file that is meant as labels."""
    lines = _lines(entry)
    for title, pattern in (("image", _IMAGE_ROW), ("frame", _FRAME_ROW)):
        matches = list(takewhile(bool, map(pattern.fullmatch, lines.values())))
        keys, names = [m[1] for m in matches if m], [m[2].strip() for m in matches if m]
        if not matches or len(matches) < len(lines) or any(map(_SEVERAL_NUMBERS.fullmatch, set(names))):
            continue
        if title == "image":
            is_list = not any(name.lower().endswith(tuple(IMAGE_SUFFIXES)) for name in set(names))
        else:
            steps = np.diff(np.array(keys, np.int64))
            is_list = may_list_frames and _are_samples(names) and 0 < steps.min() >= steps.max() - 1
        if is_list:
            return _listed(entry, title, keys, names, list(lines))
    return read_name_list(entry) if may_list_frames and is_name_list(entry) else None


def is_name_list(entry: Entry) -> bool:
    names = list(_lines(entry).values())
    return _are_samples(names) and not any(re.search("[,;\t|]", name) for name in set(names))


def read_name_list(entry: Entry) -> Sheet:
    """Each line is a frame. An empty one is unlabelled."""
    lines = _lines(entry)
    return _listed(entry, "frame", [str(line - 1) for line in lines], list(lines.values()), list(lines))


def _lines(entry: Entry) -> dict[int, str]:
    if entry.suffix in WORKBOOK_SUFFIXES:
        return {}
    lines = {n: line.strip() for n, line in enumerate(read_text(entry).splitlines(), 1) if line.strip()}
    return lines if all(len(line) <= _LONGEST_LINE for line in lines.values()) else {}


def _listed(entry: Entry, title: str, keys: list[str], names: list[str], lines: list[int]) -> Sheet:
    return Sheet(str(entry.path), "", [title, "phase"], {"at": 0, "phase": 1}, [keys, names], lines)


def _are_samples(names: list[str]) -> bool:
    """Unlike a legend, a list of changes or a measurement, they mostly repeat the row before."""
    return len(names) > 2 and 2 * sum(a == b for a, b in pairwise(names)) >= len(names)

"""Label tables with no header, or with a column for each phase, brought into the usual form."""

import re
from collections import defaultdict
from itertools import pairwise

import numpy as np

from surglake.readers.folder import IMAGE_SUFFIXES, Entry
from surglake.readers.label_columns import DURATION, END, START, VIDEO_COLUMNS, may_hold_times
from surglake.readers.names import fold
from surglake.readers.sheets import WORKBOOK_SUFFIXES, Sheet, read_sheets, read_text
from surglake.readers.times import UNITS_S, decimal_mark, parse_times
from surglake_schemas.errors import SurglakeError

_GAP, _NAME = r'"?(?: *[,;\t|] *| +)"?', r'([^,;\t|"]*)"?'
_IMAGE_ROW = re.compile(rf'"?(.+(?:{"|".join(map(re.escape, sorted(IMAGE_SUFFIXES)))})){_GAP}{_NAME}', re.I)
_FRAME_ROW = re.compile(rf'"?(\d{{1,9}}){_GAP}{_NAME}')
_SEVERAL_NUMBERS = re.compile(r"[\d.]+ +[\d. ]+")
_LONGEST_LINE = 1000
_PHASE_TITLE = re.compile(
    rf"(?:(?P<before>{START}|{END}|{DURATION})[ _:.-]+(?:of +)?)?(?P<phase>.+?)"
    rf"(?:[ _:.(-]+(?P<after>{START}|{END}|{DURATION})(?:[ _]time)?\)?)?"
    rf"(?:(?: *[(\[]|_)(?P<unit>{'|'.join(UNITS_S)}|[hms]+(?:[:.][hms]+)+)[)\]]?)?",
    re.IGNORECASE,
)
_NO_TIME = re.compile(r"|-+|n/?a|nan|null|none|x", re.IGNORECASE)


def _lines(entry: Entry) -> dict[int, str]:
    if entry.suffix in WORKBOOK_SUFFIXES:
        return {}
    lines = {n: line.strip() for n, line in enumerate(read_text(entry).splitlines(), 1) if line.strip()}
    return lines if all(len(line) <= _LONGEST_LINE for line in lines.values()) else {}


def _listed(entry: Entry, title: str, keys: list[str], names: list[str], lines: list[int]) -> Sheet:
    return Sheet(str(entry.path), "", [title, "phase"], {"at": 0, "phase": 1}, [keys, names], lines)


def read_name_list(entry: Entry) -> Sheet:
    """A phase on each line, one line for each frame."""
    lines = _lines(entry)
    first = min(lines, default=1)
    return _listed(entry, "frame", [str(line - first) for line in lines], list(lines.values()), list(lines))


def read_headerless(entry: Entry, is_one_videos: bool) -> list[Sheet]:
    """A list of images with their phases. If the file is named after a video, also a list of its frames."""
    lines = _lines(entry)
    for title, pattern in (("image", _IMAGE_ROW), ("frame", _FRAME_ROW)):
        matches = [match for line in lines.values() if (match := pattern.fullmatch(line))]
        keys, names = [match[1] for match in matches], [match[2].strip() for match in matches]
        if not matches or len(matches) < len(lines) or any(map(_SEVERAL_NUMBERS.fullmatch, set(names))):
            continue
        if title == "image":
            is_list = not any(name.lower().endswith(tuple(IMAGE_SUFFIXES)) for name in set(names))
        else:
            steps = np.diff(np.array(keys, np.int64))
            is_list = is_one_videos and _are_samples(names) and 0 < steps.min() >= steps.max() - 1
        if is_list:
            return [_listed(entry, title, keys, names, list(lines))]
    names = list(lines.values())
    if is_one_videos and _are_samples(names) and not any(re.search("[,;\t|]", name) for name in set(names)):
        return [read_name_list(entry)]
    return []


def _are_samples(names: list[str]) -> bool:
    """Unlike a legend, a list of changes or a measurement, they mostly repeat the row before."""
    return len(names) > 2 and 2 * sum(a == b for a, b in pairwise(names)) >= len(names)


def read_phase_columns(entry: Entry, is_meant: bool) -> list[Sheet]:
    """A row for each video, and a column for each phase's start. Only a file meant as labels is refused."""
    sheets = []
    for sheet in read_sheets(entry, {"video": VIDEO_COLUMNS}, lambda roles: "video" in roles):
        try:
            if found := _by_phase(sheet, is_meant):
                sheets.append(found)
        except SurglakeError:
            if is_meant:
                raise
    return sheets


def _by_phase(sheet: Sheet, is_meant: bool) -> Sheet | None:
    starts: dict[str, list[str]] = {}
    ends: dict[str, list[str]] = defaultdict(list)
    units, are_named = set(), True
    for position in sheet.unused:
        title = sheet.header[position]
        cells = ["" if _NO_TIME.fullmatch(cell) else cell for cell in sheet.columns[position]]
        match = _PHASE_TITLE.fullmatch(title[:_LONGEST_LINE])
        is_timed = 2 * sum(bool(re.fullmatch(r"\d[^/-]*", cell)) for cell in cells) > sum(map(bool, cells))
        has_clocks = any(":" in cell for cell in cells)
        if not match or not is_timed or not (has_clocks or may_hold_times(title)) or fold(title) == "total":
            continue
        phase, role = match["phase"], fold(match["before"] or match["after"] or "")
        if re.fullmatch(DURATION, role or fold(phase)):
            continue
        units.add(match["unit"] or "")
        if re.fullmatch(END, role):
            ends[phase] = cells
        elif re.fullmatch(END, fold(phase)):
            starts[""] = cells
        else:
            starts[phase], are_named = cells, are_named and bool(role)
    if len(starts.keys() - {""}) < 2 or len(set(sheet["video"])) < len(sheet.lines):
        return None
    if len(units - {""}) > 1 or (ends and ends.keys() != starts.keys()):
        raise SurglakeError(
            f"{sheet.name}: give every phase's columns one unit, and an end to all or to none"
        )
    mark = decimal_mark(cell for cells in starts.values() for cell in cells)
    times = np.array([parse_times(cells, 1.0, mark)[0] for cells in starts.values()]).T
    if not (times > 1).any():
        return None  # Flags, such as which tools were used.
    if not are_named:
        _check_are_starts(sheet, next(iter(starts)), times)
    elif not is_meant and not ends and not (times[:, 0] == 0).any():
        return None

    phases, rows, problems = list(starts), list[tuple[int, str]](), {}
    for row, given in enumerate(times):
        if not are_named and (np.diff(given[np.isfinite(given)]) < 0).any():
            problems[len(rows)] = (
                "its times do not rise from left to right. Mend them, or if each is a start, "
                f"say so in every header, as in '{phases[0]} start'"
            )
        rows += [(row, phases[i]) for i in np.argsort(given, kind="stable") if starts[phases[i]][row]]
    columns = {
        "video": [sheet["video"][row] for row, _ in rows],
        "phase": [phase for _, phase in rows],
        "start": [starts[phase][row] for row, phase in rows],
        **({"end": [ends[phase][row] for row, phase in rows]} if ends else {}),
    }
    header = [f"{role} {max(units)}".strip() if role in ("start", "end") else role for role in columns]
    roles, lines = {role: n for n, role in enumerate(columns)}, [sheet.lines[row] for row, _ in rows]
    return Sheet(sheet.name, sheet.worksheet, header, roles, list(columns.values()), lines, problems)


def _check_are_starts(sheet: Sheet, phase: str, times: np.ndarray) -> None:
    """Only a start can be 0, or nearly so."""
    rows = [given[np.isfinite(given)] for given in times]
    if 2 * sum(len(given) > 1 and given[0] <= given[-1] / 100 for given in rows) < len(rows):
        raise SurglakeError(
            f"{sheet.name}: the times under each phase may be its start, its end or its duration. If they "
            f"are starts, say so in every header, as in '{phase} start'. Otherwise use video,start,end,phase"
        )

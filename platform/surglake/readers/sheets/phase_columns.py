"""Tables with a row for each video and a column for each phase, brought into the usual form."""

import re
from typing import NamedTuple

import numpy as np

from surglake.readers.collection import Collection
from surglake.readers.folder import Entry
from surglake.readers.names import fold
from surglake.readers.sheets.label_columns import DURATION, END, START, VIDEO_COLUMNS, is_no_time
from surglake.readers.sheets.sheet import Sheet, read_sheets
from surglake.readers.sheets.times import UNITS_S, decimal_mark, parse_times
from surglake_schemas.errors import SurglakeError

_PHASE_TITLE = re.compile(
    rf"(?:(?P<before>{START}|{END}|{DURATION})[ _:.-]+(?:of +)?)?(?P<phase>\w.*?)"
    rf"(?:[ _:.(-]+(?P<after>{START}|{END}|{DURATION})(?:[ _]time)?\)?)?"
    rf"(?:(?: *[(\[]|_)(?P<unit>{'|'.join(UNITS_S)}|[hms]+(?:[:.][hms]+)+)[)\]]?)?",
    re.IGNORECASE,
)
_TIME = re.compile(r"(?!\d+\.\d+\.\d{4}$)\d[^/-]*")
"""Loosely, so that a mistyped time is reported. Dates are no times."""
_NO_TIME = re.compile(r"|-+|n/?a|nan|null|none|x", re.IGNORECASE)


def read_phase_columns(entry: Entry, is_meant: bool, collection: Collection) -> list[Sheet]:
    """Unless the file is meant as labels, its cells must plainly be times, and not patients' data."""
    sheets = read_sheets(entry, {"video": VIDEO_COLUMNS}, lambda roles: "video" in roles)
    if is_meant and not sheets:  # The first column may name the videos under any header.
        anyhow = read_sheets(entry, {"video": (".*",)}, bool)
        sheets = [
            sheet
            for sheet in anyhow
            if any(map(collection.find, sheet["video"][:10])) and not collection.find(sheet.title("video"))
        ]
    return [found for sheet in sheets if (found := _by_phase(sheet, is_meant))]


def _by_phase(sheet: Sheet, is_meant: bool) -> Sheet | None:
    columns = _timed_columns(sheet)
    starts = {column.phase: column.cells for column in columns if not column.is_end}
    ends = {column.phase: column.cells for column in columns if column.is_end}
    if len(starts.keys() - {""}) < 2 or len(set(sheet["video"])) < len(sheet.lines):
        return None
    cells = [cell for column in starts.values() for cell in column]
    mark = decimal_mark(cells)
    times = np.array([parse_times(column, 1.0, mark)[0] for column in starts.values()]).T
    looks_timed = any(":" in cell for cell in cells) or (len(starts) > 2 and (times[:, 0] == 0).all())
    if not (is_meant or looks_timed) or set(cells) <= {"", "0", "1"}:  # Such as which tools were used.
        return None
    units = {column.unit for column in columns} - {""}
    if len(units) > 1 or (ends and ends.keys() != starts.keys()):
        raise SurglakeError(
            f"{sheet.name}: give every phase's columns one unit, and an end to all or to none"
        )
    phases, say_start = list(starts), all(column.says_which for column in columns)
    remedy = f"say so in every header, as in '{phases[0]} start'"
    known = [given[np.isfinite(given)] for given in times]
    # Only a start can be 0, or nearly so.
    if not say_start and 2 * sum(len(t) > 1 and t[0] <= t.max() / 50 for t in known) < sum(
        len(t) > 1 for t in known
    ):
        raise SurglakeError(
            f"{sheet.name}: the times under each phase may be its start, its end or its duration. "
            f"If they are starts, {remedy}. Otherwise use the columns video,start,end,phase"
        )

    rows, problems = list[tuple[int, str]](), {}
    for row, given in enumerate(times):
        if not say_start and (np.diff(known[row]) < 0).any():
            problems[len(rows)] = (
                f"its times do not rise from left to right. Mend them, or if each is a start, {remedy}"
            )
        rows += [(row, phases[i]) for i in np.argsort(given, kind="stable") if starts[phases[i]][row]]
    table = {"video": [sheet["video"][row] for row, _ in rows], "phase": [phase for _, phase in rows]}
    for role, by_phase in (("start", starts), ("end", ends)):
        if by_phase:
            table[role] = [by_phase[phase][row] for row, phase in rows]
    header = [" ".join([role, *units]) if role in ("start", "end") else role for role in table]
    roles, lines = {role: n for n, role in enumerate(table)}, [sheet.lines[row] for row, _ in rows]
    return Sheet(sheet.name, sheet.worksheet, header, roles, list(table.values()), lines, problems)


class _Column(NamedTuple):
    phase: str
    """Empty for a column `end`, which starts the unlabelled rest."""
    cells: list[str]
    unit: str
    is_end: bool
    says_which: bool


def _timed_columns(sheet: Sheet) -> list[_Column]:
    columns = []
    for position in sheet.unused:
        title = sheet.header[position]
        cells = ["" if _NO_TIME.fullmatch(cell) else cell for cell in sheet.columns[position]]
        match = _PHASE_TITLE.fullmatch(re.sub(r"^\W+", "", title[:200]))
        is_timed = 2 * sum(bool(_TIME.fullmatch(cell)) for cell in cells) > sum(map(bool, cells))
        if not match or not is_timed or is_no_time(title):
            continue
        phase, role = match["phase"], fold(match["before"] or match["after"] or "")
        if re.fullmatch(f"{DURATION}|total(time)?", role or fold(phase)):
            continue
        closes = not role and re.fullmatch(END, fold(phase))
        is_end = bool(re.fullmatch(END, role))
        columns.append(
            _Column("" if closes else phase, cells, match["unit"] or "", is_end, bool(role or closes))
        )
    return columns

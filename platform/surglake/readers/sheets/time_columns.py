"""A label table's starts and ends as numbers, in the notation that its header or its cells show."""

import math
import re
from functools import cached_property
from itertools import chain

import numpy as np

from surglake.readers.intervals import Times
from surglake.readers.names import fold
from surglake.readers.records import Guess
from surglake.readers.sheets.label_columns import TIME_ROLES, counts_frames, names_images
from surglake.readers.sheets.sheet import Sheet, filled_down
from surglake.readers.sheets.timecodes import find_timecode, packed
from surglake.readers.sheets.times import (
    DAY_S,
    TIME_OF_DAY_REMEDY,
    decimal_mark,
    parse_frames,
    parse_times,
    parse_times_of_day,
    unit_of,
)
from surglake_schemas.errors import SurglakeError

_NUMBER = re.compile(r"[\d.,]*[1-9][\d.,]*")
_TWO_PART_CLOCK = re.compile(r"\d+:\d\d")
_HOURS_AND_MINUTES = ("hhmm", "hmm")
_PLAIN_FRACTIONS = {"00", "25", "50"}
"""Of a minute. Those who write only these mean quarters and halves."""


class TimeColumns:
    """Frame numbers or seconds, by row. `errors` says what is wrong with those that are NaN."""

    def __init__(self, sheet: Sheet) -> None:
        self._sheet, self.errors = sheet, dict[int, str]()
        self.start_role = "start" if "start" in sheet else "at"
        self.end_role = next((role for role in ("end", "duration") if role in sheet), None)
        self._roles = [self.start_role, *filter(None, [self.end_role])]
        self.names_images = names_images(sheet, self.start_role)
        self.in_frames = self.names_images or counts_frames(sheet, self.start_role)
        end = self.end_role
        is_explicit = end and (end == "end" or counts_frames(sheet, end) or any(self._stated(end)))
        if end and is_explicit and counts_frames(sheet, end) != self.in_frames:
            raise SurglakeError(
                f"{sheet.name} gives one of start and {end} in frames and the other as a time"
            )
        cells = [] if self.in_frames else list(chain.from_iterable(sheet[role] for role in self._roles))
        self.mark, self.timecode = decimal_mark(cells), find_timecode(cells)
        self.has_clocks = any(":" in cell for cell in cells)
        self._unit_s = unit_of(self._stated(self.start_role)[0] or "s")
        self._with_points = {role for role in self._roles if self._has_points(role)}
        unit, clock = self._stated(self.start_role)
        is_clock = clock and (self.has_clocks or self._with_points)
        self._is_stated = bool(
            unit
            or is_clock
            or fold(sheet.title(self.start_role)).startswith("sec")
            or "clock_at_start" in sheet
        )
        self.starts = np.zeros(0) if self.names_images else self._parse(self.start_role)
        self.ends = self._parse(end) if end else None
        if not self._is_stated and self._are_day_fractions(cells):
            self._is_stated, self.starts = True, np.round(self.starts * DAY_S)
            self.ends = None if self.ends is None else np.round(self.ends * DAY_S)
        if self.ends is not None and end == "duration":
            self.ends = self.starts + self.ends

    @cached_property
    def resolution_s(self) -> float:
        """The last digit's worth, if times are written with no fraction."""
        by_minute = "clock_at_start" in self._sheet or self._stated(self.start_role)[1] in _HOURS_AND_MINUTES
        if by_minute and not (self.starts % 60).any():
            return 60
        return 1 if self.has_clocks else self._unit_s

    @property
    def has_bare_durations(self) -> bool:
        """Beside starts that show their unit, durations that do not."""
        if self.end_role != "duration" or self.in_frames or any(self._stated("duration")):
            return False
        is_bare = not any(re.search("[:a-z]", cell) for cell in self._sheet["duration"])
        return is_bare and (self.has_clocks or self._unit_s == 60)

    def guess(self, rows: list[int]) -> Guess | None:
        """What had to be assumed about these rows' unit."""
        if self.in_frames or self._is_stated:
            return None
        columns = [self._sheet[role] for role in self._roles if role != "duration"]
        cells = [column[row] for column in columns for row in rows if re.search("[1-9]", column[row])]
        if all(_NUMBER.fullmatch(cell) for cell in cells):
            return "seconds"
        return "mm:ss" if all(_TWO_PART_CLOCK.fullmatch(cell) for cell in cells) else None

    def mixed_notation(self, rows: list[int]) -> list[str]:
        """A bare number among clock times may be seconds, minutes or a mistyped clock time."""
        problems = []
        for role in self._roles if self.has_clocks and "clock_at_start" not in self._sheet else ():
            cells, (unit, _) = self._sheet[role], self._stated(self._told_by(role))
            example = next((cells[row] for row in rows if ":" in cells[row]), None)
            if example and not unit and role not in self._with_points:
                problems += [
                    f"{self._sheet.where(row)}: {cells[row]!r} stands among times like {example!r}, and may "
                    "be seconds, minutes or a mistyped time: write it as they are written"
                    for row in rows
                    if _NUMBER.fullmatch(cells[row])
                ]
        return problems

    def _stated(self, role: str) -> tuple[str | None, str | None]:
        """The unit and the clock format in a column's header."""
        title = re.sub(r"min[.,:]s\b", "mm.ss", self._sheet.title(role).lower())
        match = re.fullmatch(TIME_ROLES[role][0], fold(title))
        return (match["unit"], match["clock"]) if match else (None, None)

    def _told_by(self, role: str) -> str:
        """A bare `end` is written as `start` is, while a duration often has a unit of its own."""
        return self.start_role if role == "end" and not any(self._stated(role)) else role

    def _has_points(self, role: str) -> bool:
        """Under a header that states a clock format, 4.12 is 4:12 if the header or all cells say so."""
        title, cells = self._sheet.title(self._told_by(role)), self._sheet[role]
        if not self._stated(self._told_by(role))[1]:
            return False
        return bool(re.search(r"(m|min)[.,]s|h\.m", title.lower())) or (
            all(re.fullmatch(r"\d+([.,][0-5]\d?)?", cell) for cell in cells) and not "".join(cells).isdigit()
        )

    def _parse(self, role: str) -> Times:
        cells = self._sheet[role]
        if self.in_frames:
            values, errors = parse_frames(cells)
        elif "clock_at_start" in self._sheet and role != "duration":
            values, errors = parse_times_of_day(cells)
            zeros, unreadable = parse_times_of_day(filled_down(self._sheet["clock_at_start"]))
            values, errors = (values - zeros) % DAY_S, errors | unreadable
        else:
            values, errors = self._parse_seconds(role)
        for row in [row for row in errors if role == "end" and cells[row].lower() == "end"]:
            values[row] = math.inf
            del errors[row]
        self.errors |= errors
        return values

    def _parse_seconds(self, role: str) -> tuple[Times, dict[int, str]]:
        told_by = self._told_by(role)
        cells, (unit, clock) = self._sheet[role], self._stated(told_by)
        if role in self._with_points:
            cells = [_with_colons(cell) for cell in cells]
        if clock in _HOURS_AND_MINUTES:
            cells = [f"{cell}:00" if _TWO_PART_CLOCK.fullmatch(cell) else cell for cell in cells]
        if self.has_clocks:
            cells = [packed(cell) for cell in cells]
        unit_s = unit_of(unit or "s")
        if unit_s == 60 and "decimal" not in fold(self._sheet.title(told_by)):
            self._refuse_minutes_dot_seconds(role)
        if role == "start" and not self._is_stated:
            self._refuse_times_of_day(cells)
        values, errors = parse_times(cells, unit_s, self.mark)
        for row in [row for row in errors if not parse_times_of_day([cells[row]])[1]]:
            errors[row] += f". {TIME_OF_DAY_REMEDY}"
        return (np.round(values, 3) if unit_s == DAY_S else values), errors

    def _refuse_minutes_dot_seconds(self, role: str) -> None:
        cells = (cell for timed in self._roles for cell in self._sheet[timed])
        fractions = {m[1].ljust(2, "0") for cell in cells if (m := re.fullmatch(r"\d+[.,](\d+)", cell))}
        if fractions - _PLAIN_FRACTIONS and all(len(f) == 2 and f < "60" for f in fractions):
            raise SurglakeError(
                f"{self._sheet.name}: no time under {self._sheet.title(role)!r} ends above .59, so 4.30 may "
                f"be 4:30 or 4:18. Name the column '{role} (mm.ss)' or '{role} (decimal min)'"
            )

    def _refuse_times_of_day(self, cells: list[str]) -> None:
        """Seconds are seldom padded to four digits, and then some begin with 00."""
        padded = next((cell for cell in cells if cell.startswith("0")), None)
        if padded and all(re.fullmatch(r"(0[1-9]|1\d|2[0-3])[0-5]\d", cell) for cell in cells):
            raise SurglakeError(
                f"{self._sheet.name}: numbers like {padded} may be seconds or times of day. If they are "
                f"seconds, name the column start_s. {TIME_OF_DAY_REMEDY}"
            )

    def _are_day_fractions(self, cells: list[str]) -> bool:
        """A spreadsheet's time cells, saved as numbers: all below 1, and each a whole second of a day."""
        given = np.concatenate([self.starts, self.starts if self.ends is None else self.ends])
        seconds = given[np.isfinite(given)] * DAY_S
        return (
            self.start_role == "start"
            and any(re.fullmatch(r"0?[.,]\d{6,}|\d[.,]\d{3,}[eE]-\d+", cell) for cell in cells)
            and bool((seconds < DAY_S).all() and np.allclose(seconds, np.round(seconds), rtol=0, atol=0.05))
        )


def _with_colons(cell: str) -> str:
    """A spreadsheet shortens 21.40 to 21.4, and 4.00 to 4."""
    if match := re.fullmatch(r"(\d+)(?:[.,](\d\d?))?", cell):
        return f"{match[1]}:{(match[2] or '').ljust(2, '0')}"
    return cell.replace(".", ":") if re.fullmatch(r"\d+\.\d\d\.\d\d", cell) else cell

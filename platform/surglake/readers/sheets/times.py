"""Times and frame numbers as people write them."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

DAY_S = 86_400.0
TIME_OF_DAY_REMEDY = (
    "If they are times of day, add a column clock_at_start with the time of day at which each video starts"
)
UNITS_S = {
    "ms|msec|millis|milliseconds?": 0.001,
    "s|secs?|seconds?": 1.0,
    "m|mins?|minutes?": 60.0,
    "h|hours?": 3600.0,
    "days?": DAY_S,
}
_CLOCK = re.compile(r"(?:(\d+):(?=[0-5]?\d:))?(\d+):([0-5]?\d(?:[.,]\d+)?)(?: ?([ap]m))?")
_TIME_OF_DAY = re.compile(
    r"(?:\S{8,10}[ t])?([01]?\d|2[0-3])[:.h]([0-5]\d)(?:[:.]([0-5]\d(?:\.\d+)?))?(?::00)? ?([ap]m)?", re.I
)
_AMOUNT = re.compile(r"(\d[\d.,]*) ?([a-z]+) ?")
_GROUPED = re.compile(r"[1-9]\d{0,2}(?:([ '\u2019.,])\d{3})(?:\1\d{3})*([.,]\d+)?")


def decimal_mark(cells: Iterable[str]) -> str | None:
    """What a file's other numbers show that 1,234 means. None if they do not."""
    text = "\n".join(cell for cell in cells if ":" not in cell)
    for mark, other in (",.", ".,"):
        # Thousands come in threes, after one to three digits that are not a lone zero.
        if mark in text and re.search(
            rf"(?m)[{mark}](\d\d?|\d{{4,}})$|(^0|\d{{4}}|[{other} ]\d{{3}})[{mark}]\d+$", text
        ):
            return mark
    return None


def parse_times(
    cells: Sequence[str], unit_s: float, mark: str | None
) -> tuple[NDArray[np.float64], dict[int, str]]:
    """Seconds for each cell, and what is wrong with those that are NaN. Plain numbers count in `unit_s`."""
    if mark != ",":
        with suppress(ValueError):
            values = np.array(cells, np.float64)
            if np.isfinite(values).all() and (values >= 0).all():
                return values * unit_s, {}
    values, errors = np.full(len(cells), np.nan), {}
    for row, cell in enumerate(cells):
        try:
            values[row] = _seconds(unicodedata.normalize("NFKC", cell).lower(), unit_s, mark)
        except _Ambiguous:
            errors[row] = (
                f"the comma in {cell!r} may mark decimals or thousands: write it with a point, or without"
            )
        except ValueError:
            errors[row] = f"{cell[:40]!r} is not a time (such as 75, 75.5, 1:15 or 0:01:15.5)"
    return values, errors


def parse_times_of_day(cells: Sequence[str]) -> tuple[NDArray[np.float64], dict[int, str]]:
    """Like `parse_times`, since midnight. Here 8:15 is hours and minutes, and a date before it is skipped."""
    values, errors = np.full(len(cells), np.nan), {}
    for row, cell in enumerate(cells):
        if match := _TIME_OF_DAY.fullmatch(re.sub(r"^(\d\d?)(\d\d)$", r"\1:\2", cell)):
            hours, minutes, seconds, half_day = match.groups()
            hour = int(hours) % 12 + (12 if half_day.lower() == "pm" else 0) if half_day else int(hours)
            values[row] = 3600 * hour + 60 * int(minutes) + float(seconds or 0)
        else:
            errors[row] = f"{cell[:40]!r} is not a time of day (such as 8:15, 08:15:30 or 2:15 PM)"
    return values, errors


def parse_frames(cells: Sequence[str]) -> tuple[NDArray[np.float64], dict[int, str]]:
    """Like `parse_times`, for whole numbers. In those, 1.250 can only be 1250."""
    with suppress(ValueError, OverflowError):
        if ((numbers := np.array(cells, np.int64)) >= 0).all():
            return numbers.astype(np.float64), {}
    is_padded = all(cell.endswith(".000") for cell in cells)
    plain = [
        c if is_padded or not re.fullmatch(r"[1-9]\d{0,2}(\.\d{3})+", c) else c.replace(".", "")
        for c in cells
    ]
    values, _ = parse_times(plain, 1.0, ".")
    wrong = [row for row, cell in enumerate(cells) if values[row] % 1 != 0 or re.search("[:a-df-z]", cell)]
    values[wrong] = np.nan
    return values, {row: f"{cells[row][:40]!r} is not a frame number" for row in wrong}


class _Ambiguous(ValueError):
    pass


def _seconds(text: str, unit_s: float, mark: str | None) -> float:
    if len(text) > 40:
        raise ValueError
    if clock := _CLOCK.fullmatch(text):
        hours, minutes, seconds, half_day = clock.groups()
        if half_day and (half_day == "pm" or hours is None):
            raise ValueError
        # Excel shows five seconds as 12:00:05 AM.
        whole_hours = int(hours or 0) % 12 if half_day else int(hours or 0)
        return 3600 * whole_hours + 60 * int(minutes) + float(seconds.replace(",", "."))
    if text and not _AMOUNT.sub("", text):
        return sum(_number(amount, mark) * unit_of(unit) for amount, unit in _AMOUNT.findall(text))
    return _number(text, mark) * unit_s


def unit_of(word: str) -> float:
    """In seconds."""
    for pattern, unit_s in UNITS_S.items():
        if re.fullmatch(pattern, word):
            return unit_s
    raise ValueError


def _number(text: str, mark: str | None) -> float:
    if grouped := _GROUPED.fullmatch(text):
        separator, decimals = grouped.groups()
        could_be_decimal = separator in ".," and not decimals and text.count(separator) == 1
        if could_be_decimal and separator == "," and mark is None:
            raise _Ambiguous
        if not (could_be_decimal and separator == (mark or ".")):
            text = text.replace(separator, "")
    value = float(text.replace(",", "."))
    if not 0 <= value < math.inf:
        raise ValueError
    return value

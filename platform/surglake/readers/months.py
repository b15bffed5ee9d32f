"""The month of each date in a column, however its dates are spelt."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

_TIME_OF_DAY = re.compile(r"(?:T|,?\s+)\d{1,2}:\d\d.*")
_CLEAR = (
    *("%Y %m %d", "%Y %m", "%m %Y"),
    *(form.replace("%b", name) for name in ("%b", "%B") for form in ("%d %b %Y", "%b %d %Y", "%b %Y")),
    *("%d %b %y", "%Y %b %d"),
)
_DAY_FIRST, _MONTH_FIRST = ("%d %m %Y", "%d %m %y"), ("%m %d %Y", "%m %d %y")


def months_of(cells: Sequence[str]) -> list[str | None]:
    """As `2026-03`. None for what is no date, and where the column leaves open whether 03/04 is in March."""
    dates = {cell: _TIME_OF_DAY.sub("", cell).strip() for cell in cells}
    readings = {date: _readings(date) for date in set(dates.values())}
    # One date such as 25/03 settles the order for all.
    orders = {months.index(None) for months in readings.values() if months.count(None) == 1}

    def month(day_first: str | None, month_first: str | None) -> str | None:
        if day_first == month_first or not (day_first and month_first):
            return day_first or month_first
        return day_first if orders == {1} else month_first if orders == {0} else None

    return [month(*readings[dates[cell]]) for cell in cells]


def _readings(date: str) -> tuple[str | None, str | None]:
    """With the day first, and with the month first."""
    words = " ".join(re.findall(r"\d+|[^\W\d_]+", re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1 \2 \3", date)))
    if clear := _month(words, _CLEAR):
        return clear, clear
    day_first = _month(words, _DAY_FIRST)
    # Wherever dates are written with dots, the day comes first.
    return day_first, day_first if "." in date else _month(words, _MONTH_FIRST)


def _month(words: str, forms: Sequence[str]) -> str | None:
    for form in forms:
        with suppress(ValueError):
            return f"{datetime.strptime(words, form):%Y-%m}"
    return None

"""Signs that a table's rows are not the one timeline for each video that they would be read as."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from surglake.readers.intervals import Times
from surglake.readers.names import fold
from surglake.readers.sheets.label_columns import START, may_hold_times, words_of
from surglake.readers.sheets.sheet import Sheet
from surglake.readers.sheets.time_columns import TimeColumns
from surglake.readers.sheets.times import parse_times
from surglake_schemas.errors import SurglakeError

_TIME_WORD = re.compile(
    r"\b(m?s|secs?|se[ckg][ou]nd\w+|min(s|ut\w+)?|len|length|dur\w*|elapsed|time|zeit|länge|temps|tiempo|tempo)\b"
)
_OTHER_PHASE = re.compile(
    r"(second|other|alt\w*|new|old|final|corrected)?(phase|label(?!l?e[dr]))(?!s?(start|begin|end|stop|dur|len|id|no|idx))"
)
_LARGEST_GRADE = 10
"""Numbers up to this are grades, ids or probabilities, unless their header speaks of time."""


class _Row(NamedTuple):
    start: float
    end: float
    name: str


class RowDoubts:
    """`videos` holds each video's rows in the order of the table, and `names` what each row labels."""

    def __init__(
        self, sheet: Sheet, times: TimeColumns, names: np.ndarray, videos: Iterable[list[int]]
    ) -> None:
        self._sheet, self._times, self._names, self._videos = sheet, times, names, list(videos)

    @cached_property
    def _neighbours(self) -> tuple[np.ndarray, np.ndarray]:
        """Each row that another follows in its video, and that row."""
        ordered = [self._in_time_order(rows) for rows in self._videos]
        return np.concatenate([rows[:-1] for rows in ordered]), np.concatenate([rows[1:] for rows in ordered])

    def _in_time_order(self, rows: Sequence[int]) -> np.ndarray:
        return np.asarray(rows)[np.argsort(self._times.starts[list(rows)], kind="stable")]

    def gaps(self, ends: Times) -> Times:
        earlier, later = self._neighbours
        return self._times.starts[later] - ends[earlier]

    def unnamed_end(self) -> dict[str, int]:
        """The role of an unused column that plainly holds ends or durations. One that only may is refused."""
        sheet = self._sheet
        for position in (p for p in sheet.unused if may_hold_times(sheet.header[p])):
            earlier, later = self._neighbours
            if not len(earlier) or 2 * np.sum(self._names[earlier] == self._names[later]) > len(earlier):
                break  # A row for each sample.
            title, cells = sheet.header[position], sheet.columns[position]
            values = parse_times(cells, 1.0, self._times.mark)[0]
            says_time = any(":" in cell for cell in cells) or bool(_TIME_WORD.search(words_of(title)))
            is_given, starts = np.isfinite(values), self._times.starts
            if 2 * is_given.sum() <= sum(map(bool, cells)) or not is_given[earlier].any():
                continue
            if re.search(f"{START}|frame|stamp", fold(title)) or np.allclose(values, starts, atol=1):
                continue
            if not says_time and self._describe_something_else(values):
                continue
            room = self.gaps(starts)
            readings = {"duration": values[earlier], "end": (values - starts)[earlier]}
            for role, lengths in readings.items():
                if len(room) > 1 and is_given.all() and np.allclose(lengths, room):
                    return {role: position}
            for lengths in readings.values():
                if np.mean(((lengths > 0) & (lengths <= 1.05 * room + 1))[is_given[earlier]]) >= 0.5:
                    raise SurglakeError(
                        f"{sheet.name}: the column {title!r} may hold times, and without it each phase would "
                        "last until the next. If it does, name it duration or end; if not, name it note"
                    )
        return {}

    def _describe_something_else(self, values: Times) -> bool:
        """Grades, row numbers, or one number for each video or for each phase."""
        earlier, later = self._neighbours
        pairs, varies = set(zip(self._names, values.tolist(), strict=True)), len(set(values.tolist())) > 1
        return bool(
            np.nanmax(values) <= _LARGEST_GRADE
            or (np.diff(values) == 1).all()
            or (varies and (values[earlier] == values[later]).all())
            or (varies and len(pairs) == len(set(self._names)) <= len(values) / 2)
        )

    def other_phase_columns(self) -> list[str]:
        """Warnings of unused columns such as `phase2`. One that contradicts the phases is refused."""
        sheet, warnings = self._sheet, []
        for position in (
            p for p in sheet.unused if "phase" in sheet and _OTHER_PHASE.match(fold(sheet.header[p]))
        ):
            title, cells = sheet.header[position], sheet.columns[position]
            pairs = {
                (fold(one), fold(other))
                for one, other in set(zip(sheet["phase"], cells, strict=True))
                if other
            }
            ours, theirs = ({pair[side] for pair in pairs} for side in (0, 1))
            if all(one == other for one, other in pairs):
                continue
            if not theirs.isdisjoint(map(fold, set(sheet["phase"]))):
                raise SurglakeError(
                    f"{sheet.name}: the columns {sheet.title('phase')!r} and {title!r} label it differently. "
                    "Name the one to read phase, and the other note"
                )
            if not len(pairs) == len(ours) == len(theirs) or len(pairs) == len(
                cells
            ):  # Else ids or translations.
                warnings.append(
                    f"{sheet.name}: the column {sheet.title('phase')!r} was read, and not {title!r}"
                )
        return warnings

    def check_durations(self) -> None:
        """Beside clock times, a bare duration is as likely to be minutes as seconds."""
        sheet, ends = self._sheet, self._times.ends
        if ends is None or not self._times.has_bare_durations:
            return
        lengths, room = (ends - self._times.starts)[self._neighbours[0]], self.gaps(self._times.starts)
        if len(room) and (60 * lengths <= room + 60).all():
            raise SurglakeError(
                f"{sheet.name}: the numbers under {sheet.title('duration')!r} may be seconds or minutes. "
                "Name the column duration_s or duration_min"
            )

    def several_timelines(self, rows: list[int]) -> list[str]:
        """An unused column, such as of cases or annotators, that parts a video's rows into timelines."""
        if not self._sheet.unused or len(rows) < 2:
            return []
        starts, ends = (
            self._times.starts,
            self._times.starts if self._times.ends is None else self._times.ends,
        )
        table = list(map(_Row, starts[rows].tolist(), ends[rows].tolist(), self._names[rows]))
        together = sorted({row for row in table if row.name})
        is_open, clashes = self._times.ends is None, _clashes(together)
        repeats = _repeats([row.name for row in sorted(table)])
        is_doubled = is_open and 0.5 <= repeats < 0.9
        if not (clashes or is_doubled or (is_open and repeats < 0.5 and table != sorted(table))):
            return []
        for position in self._sheet.unused:
            groups: dict[str, list[_Row]] = defaultdict(list)
            for row, cells in zip(rows, table, strict=True):
                groups[self._sheet.columns[position][row]].append(cells)
            if "" in groups or not 2 <= len(groups) <= len(rows) / 2:
                continue
            if all(sorted(group) == together for group in groups.values()):
                return []
            shared = Counter(name for group in groups.values() for name in {row.name for row in group})
            is_each_whole = all(
                not _clashes(sorted(group))
                and (clashes or (group == sorted(group) and _repeats([row.name for row in group]) < 0.5))
                for group in groups.values()
            )
            if is_each_whole and 2 * sum(count > 1 for count in shared.values()) >= len(shared):
                title, (one, other, *_) = self._sheet.header[position], groups
                choice = f"only_rows.{fold(title)}={one}"
                return [
                    f"{self._sheet.name} labels it once for each value of the column {title!r}, such as "
                    f"{one!r} and {other!r}. If those are videos, name the column video. If they are "
                    f"annotators or versions, choose one: the setting `{choice}`. To keep each annotator's, "
                    "name the column annotator and give the setting `annotators=true`"
                ]
        return []

    def out_of_order(self, rows: list[int]) -> list[str]:
        """Where only starts are given, a mistyped one silently moves its phase. A shuffled table is sound."""
        # Joined files may repeat rows.
        rows = sorted({(self._times.starts[row], self._names[row]): row for row in reversed(rows)}.values())
        starts = self._times.starts[rows]
        back = np.flatnonzero(np.diff(starts) < 0)
        if not len(back) or not (np.diff(rows)[back] == 1).any() or not self._is_grouped_by_video:
            return []
        by_time = tuple(self._names[self._in_time_order(rows)])
        is_shuffled = (
            len(back) > max(2, len(rows) // 3)
            or len(back) == len(rows) - 1 > 1
            or starts[0] > starts.min() == 0
            or self._sequences[by_time] - 1 > self._sequences[tuple(self._names[rows])]
        )
        if is_shuffled and _repeats(by_time) < 0.5:
            return []
        before, row, cells = rows[back[0]], rows[back[0] + 1], self._sheet[self._times.start_role]
        return [
            f"{self._sheet.where(row)}: {self._names[row]!r} starts at {cells[row]}, before "
            f"{self._names[before]!r} at {cells[before]} in the row above. Mend the time, or if both are "
            "right, sort the rows by time"
        ]

    @cached_property
    def _is_grouped_by_video(self) -> bool:
        return 2 * sum(rows[-1] - rows[0] >= len(rows) for rows in self._videos) <= len(self._videos)

    @cached_property
    def _sequences(self) -> Counter[tuple[str, ...]]:
        return Counter(tuple(self._names[self._in_time_order(rows)]) for rows in self._videos)


def _clashes(rows: Sequence[_Row]) -> bool:
    """Of rows in time order: whether two overlap by more than an included end does, or start together."""
    return any(b.start < a.end - 1 or (b.start == a.start and a != b) for a, b in pairwise(rows))


def _repeats(names: Sequence[str]) -> float:
    """The share of rows that name the same as the row before."""
    return sum(a == b for a, b in pairwise(names)) / max(len(names) - 1, 1)

"""Label tables: segments, start times only, or a row per frame; in seconds, clock time or frame numbers."""

import math
import re
from collections import defaultdict
from itertools import chain, pairwise
from pathlib import PurePosixPath

import numpy as np

from surglake.readers.intervals import Times, disjoint, runs, sampling_step, spans
from surglake.readers.label_columns import counts_frames, names_images, parse_column
from surglake.readers.names import frame_number, tidy
from surglake.readers.records import Annotation, Recording
from surglake.readers.sheets import Sheet
from surglake.readers.times import decimal_mark
from surglake_schemas.errors import SurglakeError
from surglake_schemas.records import Interval
from surglake_schemas.settings.ingest import IngestSettings

_NO_LABEL = frozenset(("", "-", "na", "n/a", "#n/a", "nan", "null", "unlabelled", "unlabeled"))
_ROUNDING_S = 0.05
_SHOWN_PROBLEMS = 20


class LabelSheet:
    """One table's columns, parsed once. `annotate` turns one video's rows into an `Annotation`."""

    def __init__(self, sheet: Sheet, settings: IngestSettings) -> None:
        self.sheet = sheet
        self.kind = "phase" if "phase" in sheet else "tool"
        spelling = {cell: "" if cell.lower() in _NO_LABEL else tidy(cell) for cell in set(sheet[self.kind])}
        if not any(spelling.values()):
            raise SurglakeError(f"{sheet.name} has a header but no labels: fill it in or remove it")
        self._names = np.array([spelling[cell] for cell in sheet[self.kind]], object)
        self._start = "start" if "start" in sheet else "at"
        self._end = next((role for role in ("end", "duration") if role in sheet), None)
        self._names_images = names_images(sheet, self._start)
        self._in_frames = self._names_images or counts_frames(sheet, self._start)
        if self._end == "end" and counts_frames(sheet, "end") != self._in_frames:
            raise SurglakeError(f"{sheet.name} gives one of start and end in frames and the other as a time")
        broken = {cell for cell in spelling if re.fullmatch(r"#[A-Z/0]+[!?]", cell)}
        cells = enumerate(sheet[self.kind] if broken else ())
        self._errors = {row: f"{cell} is a spreadsheet's error" for row, cell in cells if cell in broken}
        mark = "." if self._in_frames else decimal_mark(chain(sheet[self._start], sheet[self._end or ""]))
        self._starts = np.zeros(0) if self._names_images else self._parse(self._start, mark)
        self._ends = self._parse(self._end, mark) if self._end else None
        if self._ends is not None and self._end == "duration":
            self._ends = self._starts + self._ends
        elif self._ends is not None and self._in_frames and self._ends_are_inclusive(self._ends):
            self._ends = self._ends + 1
        from_one = len(self._starts) and np.nan_to_num(self._starts, nan=math.inf).min() == 1
        self._first_frame = int(bool(from_one)) if settings.first_frame is None else settings.first_frame

    def rows_by_video(self) -> dict[str, list[int]]:
        """By the name in the file. Without a video column that is "", or the folder of each image."""
        if "video" in self.sheet:
            names = self.sheet["video"]
        elif self._names_images:
            names = [cell.replace("\\", "/").rpartition("/")[0] for cell in self.sheet[self._start]]
        else:
            return {"": list(range(len(self._names)))}
        rows = defaultdict(list)
        for row, name in enumerate(names):
            rows[name].append(row)
        return rows

    def annotate(self, rows: list[int], recording: Recording) -> Annotation | None:
        """None if the rows label nothing, or if they have problems, which are added to the recording."""
        starts = self._image_numbers(rows, recording) if self._names_images else self._starts[rows]
        problems = [f"{self.sheet.where(row)}: {self._errors[row]}" for row in rows if row in self._errors]
        annotation = None
        if not problems:
            order = np.argsort(starts, kind="stable")
            annotation, problems = self._read(np.asarray(rows)[order], starts[order])
        recording.problems += problems[:_SHOWN_PROBLEMS]
        if len(problems) > _SHOWN_PROBLEMS:
            recording.problems.append(
                f"{self.sheet.name}: {len(problems) - _SHOWN_PROBLEMS} more lines are wrong"
            )
        return annotation if annotation and annotation.intervals and not problems else None

    def _read(self, rows: np.ndarray, starts: Times) -> tuple[Annotation, list[str]]:
        names, step = self._names[rows], None
        given: tuple[Interval, ...] = ()
        if self._ends is not None:
            intervals, problems = self._segments(rows, starts, self._ends[rows])
        else:
            repeated = np.append(False, np.diff(starts) == 0)
            problems = [
                f"{self.sheet.where(rows[i])}: {names[i]!r} overlaps "
                f"{names[i - 1]!r} of {self.sheet.where(rows[i - 1])}"
                for i in np.flatnonzero(repeated)
                if names[i] != names[i - 1]
            ]
            rows, starts, names = rows[~repeated], starts[~repeated], names[~repeated]
            if self._is_per_sample(starts, names):
                step = sampling_step(starts)
                intervals, given = runs(starts, names, step), spans(starts, step)
            else:
                intervals, _ = self._segments(rows, starts, np.append(starts[1:], math.inf))
        changes = np.flatnonzero(np.append(True, names[1:] != names[:-1]))[::-1]
        first_rows = dict(zip(names[changes], rows[changes], strict=True))
        return Annotation(
            self.sheet.name,
            intervals,
            self._in_frames,
            None if self._names_images else self._first_frame,
            step,
            given,
            covers_video=len(given) == 1 and self._in_frames and given[0].start_s <= 1,
            places={name: self.sheet.where(row) for name, row in first_rows.items()},
        ), problems

    def _is_per_sample(self, starts: Times, names: np.ndarray) -> bool:
        """A list of changes names another phase on nearly every row, at uneven times."""
        if self._start == "start":
            return False
        is_even = len(starts) > 2 and np.ptp(np.diff(starts)) < 0.01 * np.diff(starts).min()
        return self._names_images or is_even or 2 * np.sum(names[1:] == names[:-1]) >= len(names)

    def _segments(
        self, rows: np.ndarray, starts: Times, ends: Times
    ) -> tuple[tuple[Interval, ...], list[str]]:
        found = [
            (Interval(start, end, self._names[row]), self.sheet.where(row))
            for row, start, end in zip(rows, starts.tolist(), ends.tolist(), strict=True)
        ]
        problems = [f"{place}: it ends before it starts" for i, place in found if i.end_s < i.start_s]
        segments = [(i, place) for i, place in found if i.name and i.start_s < i.end_s]
        if self.kind == "tool":
            tools = sorted({i.name for i, _ in segments})
            merged = (disjoint((s for s in segments if s[0].name == tool), 0)[0] for tool in tools)
            return tuple(chain.from_iterable(merged)), problems
        intervals, overlaps = disjoint(segments, 1 if self._in_frames else _ROUNDING_S)
        return intervals, problems + overlaps

    def _parse(self, role: str, mark: str | None) -> Times:
        values, errors = parse_column(self.sheet, role, self._in_frames, mark)
        self._errors |= errors
        return values

    def _ends_are_inclusive(self, ends: Times) -> bool:
        """Unless segments mostly start on the very frame that ends the one before."""
        gaps = [
            self._starts[later] - ends[earlier]
            for rows in self.rows_by_video().values()
            for earlier, later in pairwise(sorted(rows, key=self._starts.__getitem__))
        ]
        return gaps.count(1) >= gaps.count(0)

    def _image_numbers(self, rows: list[int], recording: Recording) -> Times:
        known = {tidy(file.location.stem): number for number, file in recording.stills.items()}
        numbers = []
        for row in rows:
            name = PurePosixPath(tidy(self.sheet[self._start][row]).replace("\\", "/"))
            number = known.get(name.stem, frame_number(name.name))
            if number is None:
                self._errors[row] = f"there is no image {name.name!r}"
            numbers.append(number or 0)
        return np.array(numbers, np.float64)

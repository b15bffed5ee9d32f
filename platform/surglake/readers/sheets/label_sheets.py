"""Label tables: segments, start times only, or a row per frame; in seconds, clock time or frame numbers."""

import math
import re
from collections import defaultdict
from dataclasses import replace
from itertools import chain
from pathlib import PurePosixPath

import numpy as np

from surglake.readers.intervals import Times, disjoint, runs, sampling_step, spans
from surglake.readers.names import fold, frame_number, tidy
from surglake.readers.records import Annotation, Recording
from surglake.readers.sheets.row_choice import chosen_rows
from surglake.readers.sheets.row_doubts import RowDoubts
from surglake.readers.sheets.sheet import Sheet
from surglake.readers.sheets.time_columns import TimeColumns
from surglake.run_lengths import Runs
from surglake_schemas.errors import SurglakeError
from surglake_schemas.records import Interval
from surglake_schemas.settings.ingest import IngestSettings

_NO_LABEL = frozenset(("", "-", "na", "n/a", "#n/a", "nan", "null", "unlabelled", "unlabeled"))
_END_MARK = re.compile(r"(the|op|case|surgery|operation|procedure|video)?(end|stop|finish(ed)?)|endof\w+")
"""After a list of starts, such a row ends the last phase and is none itself."""
_ROUNDING_S = 0.05
_SHOWN_PROBLEMS = 20
_MOMENT_OR_STRETCH = (
    "a tool with a time and no end may be in view at that moment, or from then on. Use the columns "
    "video,start,end,tool, or for single frames video,time and a column of 0 and 1 for each tool"
)
_EXPORTED_COLUMNS = {"dataset", "video_id", "start_s", "end_s"}
"""In the lake's own tables, an end is never included."""


class LabelSheet:
    """One table's columns, parsed once. `annotate` turns one video's rows into an `Annotation`."""

    def __init__(self, sheet: Sheet, settings: IngestSettings) -> None:
        self.sheet = sheet = chosen_rows(sheet, settings.only_rows)
        self.kind = "phase" if "phase" in sheet else "tool"
        spelling = {cell: "" if cell.lower() in _NO_LABEL else tidy(cell) for cell in set(sheet[self.kind])}
        if not any(spelling.values()):
            raise SurglakeError(f"{sheet.name} has a header but no labels: fill it in or remove it")
        self._names = np.array([spelling[cell] for cell in sheet[self.kind]], object)
        self._parse_times()
        if not self._times.names_images and self._times.ends is None and (role := self._doubts.unnamed_end()):
            self.sheet = replace(sheet, roles=sheet.roles | role)
            self._parse_times()
        self._doubts.check_durations()
        self._other_columns = self._doubts.other_phase_columns()
        self.warnings = list(self._other_columns)
        broken = {cell for cell in spelling if re.fullmatch(r"#[A-Z/0]+[!?]", cell)}
        cells = enumerate(sheet[self.kind] if broken else ())
        self._errors = {row: f"{cell} is a spreadsheet's error" for row, cell in cells if cell in broken}
        self._errors |= sheet.problems | self._times.errors
        ends = None if self._times.names_images else self._times.ends
        self._end_step = 0 if ends is None else self._included_end(self._doubts.gaps(ends))
        starts = self._times.starts
        from_one = len(starts) and np.nan_to_num(starts, nan=math.inf).min() == 1
        self._first_frame = int(bool(from_one)) if settings.first_frame is None else settings.first_frame

    def _parse_times(self) -> None:
        self._times = TimeColumns(self.sheet)
        self._doubts = RowDoubts(self.sheet, self._times, self._names, self.rows_by_video().values())

    def rows_by_video(self) -> dict[str, list[int]]:
        """By the name in the file. Without a video column that is "", or the folder of each image."""
        if "video" in self.sheet:
            names = self.sheet["video"]
        elif self._times.names_images:
            names = [
                cell.replace("\\", "/").rpartition("/")[0] for cell in self.sheet[self._times.start_role]
            ]
        else:
            return {"": list(range(len(self._names)))}
        rows = defaultdict(list)
        for row, name in enumerate(names):
            rows[name].append(row)
        return rows

    def annotate(self, rows: list[int], recording: Recording) -> Annotation | None:
        """None if the rows label nothing, or if they have problems, which are added to the recording."""
        rows = sorted(rows)
        starts = (
            self._image_numbers(rows, recording) if self._times.names_images else self._times.starts[rows]
        )
        problems = [f"{self.sheet.where(row)}: {self._errors[row]}" for row in rows if row in self._errors]
        problems = problems or self._times.mixed_notation(rows)
        annotation = None
        if not problems:
            order = np.argsort(starts, kind="stable")
            annotation, problems = self._read(np.asarray(rows)[order], starts[order])
            problems = self._doubted(rows, annotation, problems)
        recording.problems += problems[:_SHOWN_PROBLEMS]
        if len(problems) > _SHOWN_PROBLEMS:
            recording.problems.append(
                f"{self.sheet.name}: {len(problems) - _SHOWN_PROBLEMS} more lines are wrong"
            )
        return annotation if annotation and annotation.intervals and not problems else None

    def _doubted(self, rows: list[int], annotation: Annotation, overlaps: list[str]) -> list[str]:
        """Several timelines are the cause of overlaps and of disorder, so they are named first."""
        is_per_frame = annotation.step and len(rows) > 20 * len(annotation.intervals)
        if self.kind == "tool" or self._times.names_images or (is_per_frame and not overlaps):
            return overlaps
        has_only_starts = self._times.ends is None and not annotation.step
        problems = self._doubts.several_timelines(rows) or overlaps
        return problems or (self._doubts.out_of_order(rows) if has_only_starts else [])

    def _read(self, rows: np.ndarray, starts: Times) -> tuple[Annotation, list[str]]:
        names, step, end_step = self._names[rows], None, self._end_step
        given: tuple[Interval, ...] = ()
        if self._times.ends is not None:
            ends = self._times.ends[rows]
            if not end_step and not self._times.in_frames and len(rows) > 2:  # One person's habit.
                end_step = self._included_end(starts[1:] - ends[:-1])
            intervals, problems = self._segments(rows, starts, ends + end_step, end_step)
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
                if len(rows) > 1 and self.kind == "phase" and _END_MARK.fullmatch(fold(names[-1])):
                    rows, ends = rows[:-1], starts[1:]
                    starts, names = starts[:-1], names[:-1]
                else:
                    ends = np.append(starts[1:], math.inf)
                intervals, _ = self._segments(rows, starts, ends)
        if self.kind == "tool":
            if (
                self._times.start_role == "at"
                and self._times.ends is None
                and not 0 < len(given) <= len(rows) / 5
            ):
                problems.append(f"{self.sheet.where(rows[0])}: {_MOMENT_OR_STRETCH}")
            # Whoever wrote the rows watched from the first to the last of them, and maybe no more.
            given = given or (Interval(float(starts[0]), float(np.max(ends + end_step))),)
        changes = Runs.of(names).starts[::-1]
        first_rows = dict(zip(names[changes], rows[changes], strict=True))
        return Annotation(
            self.sheet.name,
            intervals,
            self._times.in_frames,
            None if self._times.names_images else self._first_frame,
            step,
            given,
            covers_video=step is not None
            and len(given) == 1
            and self._times.in_frames
            and given[0].start_s <= 1,
            places={name: self.sheet.where(row) for name, row in first_rows.items()},
            guess=self._times.guess(rows.tolist()),
            timecode=self._times.timecode,
            slack_s=0 if self._times.in_frames else end_step,
        ), problems

    def _is_per_sample(self, starts: Times, names: np.ndarray) -> bool:
        """A list of changes names another phase on nearly every row, at uneven times."""
        if self._times.start_role == "start":
            return False
        is_even = len(starts) > 2 and np.ptp(np.diff(starts)) < 0.01 * np.diff(starts).min()
        return self._times.names_images or is_even or 2 * np.sum(names[1:] == names[:-1]) >= len(names)

    def _segments(
        self, rows: np.ndarray, starts: Times, ends: Times, end_step: float = 0
    ) -> tuple[tuple[Interval, ...], list[str]]:
        found = [
            (Interval(start, end, self._names[row]), self.sheet.where(row))
            for row, start, end in zip(rows, starts.tolist(), ends.tolist(), strict=True)
        ]
        problems = [f"{place}: it ends before it starts" for i, place in found if i.end_s < i.start_s]
        segments = [(i, place) for i, place in found if i.name and i.start_s < i.end_s]
        if self.kind == "tool":
            by_tool = defaultdict(list)
            for segment in segments:
                by_tool[segment[0].name].append(segment)
            merged = (disjoint(by_tool[tool], 0)[0] for tool in sorted(by_tool))
            return tuple(chain.from_iterable(merged)), problems
        intervals, overlaps = disjoint(segments, 1 if self._times.in_frames else _ROUNDING_S + end_step)
        return intervals, problems + overlaps

    def _included_end(self, gaps: Times) -> float:
        """What to add to each end: a frame or a unit of time, if segments mostly start one after an end."""
        times = self._times
        if times.end_role != "end":
            return 0
        if times.in_frames:
            return int(np.sum(gaps == 1) >= np.sum(gaps == 0))
        count, is_export = (
            np.sum(np.isclose(gaps, times.resolution_s)),
            set(self.sheet.header) >= _EXPORTED_COLUMNS,
        )
        if self.kind == "tool" or is_export or count <= len(gaps) / 2 or (count < 2 and not times.has_clocks):
            return 0
        self.warnings = [
            *self._other_columns,
            f"{self.sheet.name}: phases start {times.resolution_s:g} s after the one before ends, so "
            "the ends were read as included. To keep such a gap, give it a row with no phase",
        ]
        return times.resolution_s

    def _image_numbers(self, rows: list[int], recording: Recording) -> Times:
        known = {tidy(file.location.stem): number for number, file in recording.stills.items()}
        numbers = []
        for row in rows:
            name = PurePosixPath(tidy(self.sheet[self._times.start_role][row]).replace("\\", "/"))
            number = known.get(name.stem, frame_number(name.name))
            if number is None:
                self._errors[row] = f"there is no image {name.name!r}"
            numbers.append(number or 0)
        return np.array(numbers, np.float64)

"""Labels that fit their videos badly as they were read, and well if they are read another way."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import median
from typing import NamedTuple

from surglake.readers.records import Annotation, Guess, Recording
from surglake.readers.sheets.times import TIME_OF_DAY_REMEDY
from surglake_schemas.settings.ingest import IngestSettings

_OTHER_UNITS: dict[Guess | None, tuple[str, str]] = {
    "seconds": ("minutes, mm.ss or fractions of a day", "start_s, start_min, 'start (mm.ss)' or start_days"),
    "mm:ss": ("hh:mm", "'start (mm:ss)' or 'start (hh:mm)'"),
}
_USUAL_RATES = (1, 24, 25, 30, 50, 60, 23.976, 29.97, 59.94)
_SAME_END = 0.02
"""Labels that end within this share of a video's length end with it."""


class Length(NamedTuple):
    duration_s: float
    native_fps: float | None


def doubts(
    recordings: Mapping[str, Recording], lengths: Mapping[str, Length], settings: IngestSettings
) -> dict[str, str]:
    """By video id: both readings of its labels, and how to choose one. `lengths` come from the footage."""
    timed: dict[str, list[tuple[str, Annotation, float]]] = defaultdict(list)
    counted: dict[str, list[_Count]] = defaultdict(list)
    for video_id, (duration_s, native_fps) in lengths.items():
        recording = recordings[video_id]
        for annotation in reversed(recording.annotations):
            if annotation.guess and (annotation.is_open or not settings.partial_labels):
                timed[annotation.file].append((video_id, annotation, duration_s))
        phases, stated_fps = recording.phases, settings.source_fps or recording.source_fps
        rates = [fps for fps in (stated_fps, native_fps) if fps]
        if phases and phases.in_frames and phases.first_frame is not None and rates:
            counted[phases.file].append(_Count(video_id, phases, duration_s, rates, bool(stated_fps)))

    found: dict[str, str] = {}
    for members in timed.values():
        crowded = [member for member in members if _is_crowded(*member[1:])]
        # Among videos that show the file's unit, one with a few short segments is only just begun.
        is_usual = 2 * len(crowded) >= len(members)
        found |= {v: _other_units(a, duration_s) for v, a, duration_s in crowded if is_usual or a.is_open}
    everyone = [count for counts in counted.values() for count in counts]
    for counts in () if settings.partial_labels else (*(c for c in counted.values() if len(c) > 1), everyone):
        found |= dict(_at_another_rate(counts))
    return found


def _may_be_times_of_day(annotation: Annotation) -> bool:
    """Such as 8:15, 8.15 or 0815."""
    if annotation.guess == "mm:ss":
        return 60 <= annotation.start <= annotation.end <= 24 * 60
    return annotation.is_open and 1 <= annotation.start <= annotation.end < 2400


def _is_crowded(annotation: Annotation, duration_s: float) -> bool:
    """The labels lie within a sixtieth of the video, and the next larger unit would spread them over it."""
    may_be_of_day, count = _may_be_times_of_day(annotation), len(annotation.intervals)
    share = 60 * (annotation.end - (annotation.start if may_be_of_day else 0)) / duration_s
    if count == 1:
        return not annotation.is_open and abs(share - 1) <= 0.05
    if may_be_of_day and annotation.guess == "mm:ss":
        return share <= (3 if annotation.is_open else 1.5)  # By the wall clock, a surgery outlasts its video.
    is_only_begun = not annotation.is_open and share < 0.5 and (count < 3 or annotation.step is not None)
    return share <= 1 + min(60 / duration_s, 0.1) and not is_only_begun


def _other_units(annotation: Annotation, duration_s: float) -> str:
    others, names = _OTHER_UNITS[annotation.guess]
    said = (
        f"read as {annotation.guess}, all times in {annotation.file} lie between {annotation.start:g} and "
        f"{annotation.end:g} s of a video of {duration_s:.0f} s, so they may be {others}. "
        f"Say which in the header, as in {names}"
    )
    return f"{said}. {TIME_OF_DAY_REMEDY}" if _may_be_times_of_day(annotation) else said


@dataclass(frozen=True)
class _Count:
    """Phases in frame numbers, beside the length of their video."""

    video_id: str
    phases: Annotation
    duration_s: float
    rates: list[float]
    """That they may have been read at: a stated one, then the video's own."""
    is_stated: bool

    def short_s(self, fps: float) -> float:
        return self.duration_s - self.phases.frames / fps

    @property
    def miss_s(self) -> float:
        return min(abs(self.short_s(fps)) for fps in self.rates)

    @property
    def fits(self) -> bool:
        step_s = (self.phases.step or 1) / self.rates[0]
        return self.miss_s <= max(_SAME_END * self.duration_s, 0.5) + step_s

    def ends_exactly(self, fps: float) -> bool:
        return not self.fits and abs(self.short_s(fps)) <= 1 / fps + 0.1

    def ends_nearly(self, fps: float) -> bool:
        allowed_s = min(_SAME_END * self.duration_s, self.miss_s / 10)
        return not self.fits and -1 / fps - 0.1 <= self.short_s(fps) <= allowed_s + 1 / fps


def _at_another_rate(counts: Sequence[_Count]) -> Iterator[tuple[str, str]]:
    """An annotation tool counts frames at its own rate, so all labels stop at one fraction of their video."""
    closed = [count for count in counts if not count.phases.is_open]
    fps = _fitting_rate(closed) if closed else _one_a_second(counts)
    for count in counts:
        if fps and (count.phases.is_open or not count.fits) and abs(count.rates[0] / fps - 1) > _SAME_END:
            share = count.phases.frames / count.rates[0] / count.duration_s
            yield (
                count.video_id,
                f"the frame numbers in {count.phases.file} end at "
                f"{share:.0%} of the video if they count at "
                f"{count.rates[0]:.4g} fps, but they look counted at {fps:g} fps, as by an annotation tool. "
                f"Give the option `source_fps={fps:g}`, or if they stop early on purpose, "
                "the setting `partial_labels=true`",
            )


def _one_a_second(counts: Sequence[_Count]) -> float | None:
    """Starts alone show no rate, unless the last phase would take nearly all of every video."""
    crowded = [
        len(count.phases.intervals) > 2 and count.rates[0] >= 10 and count.phases.frames <= count.duration_s
        for count in counts
    ]
    return 1.0 if crowded and all(crowded) else None


def _fitting_rate(counts: Sequence[_Count]) -> float | None:
    """Partial labels can end at some rate's last frame by chance, so an unusual rate needs more evidence."""
    if len(counts) == 1 and counts[0].is_stated:
        return None
    rates: list[float] = list(_USUAL_RATES)
    differ = len({round(count.duration_s) for count in counts}) > 1
    if differ and (implied := median(count.phases.frames / count.duration_s for count in counts)) > 0:
        rates += [float(f"{implied:.{digits}g}") for digits in (2, 3, 4, 6)]
    exact = {fps: sum(count.ends_exactly(fps) for count in counts) for fps in rates}
    if 2 * max(exact.values()) > len(counts):
        return max(exact, key=exact.__getitem__)
    near = {fps: sum(count.ends_nearly(fps) for count in counts) for fps in _USUAL_RATES}
    if differ and max(near.values()) >= max(3, 0.75 * len(counts)):
        return max(near, key=near.__getitem__)
    return None

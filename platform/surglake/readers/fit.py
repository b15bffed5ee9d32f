"""Labels that fit their videos badly as they were read, and well if they are read another way."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import median
from typing import NamedTuple

from surglake.readers.records import Annotation, Recording
from surglake_schemas.settings.ingest import IngestSettings

TIME_OF_DAY_REMEDY = (
    "If they are times of day, add a column clock_at_start with the time of day at which each video starts"
)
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
    found: dict[str, str] = {}
    by_file: dict[str, list[_Count]] = defaultdict(list)
    for video_id, (duration_s, native_fps) in lengths.items():
        recording = recordings[video_id]
        stated_fps = settings.source_fps or recording.source_fps
        rates = [fps for fps in (stated_fps, native_fps) if fps]
        for annotation in (recording.tools, phases := recording.phases):
            if annotation and (why := _in_a_larger_unit(annotation, duration_s, settings)):
                found[video_id] = why
        if (
            phases
            and phases.in_frames
            and phases.first_frame is not None
            and rates
            and not settings.partial_labels
        ):
            by_file[phases.file].append(_Count(video_id, phases, duration_s, rates, bool(stated_fps)))
    everyone = [count for counts in by_file.values() for count in counts]
    for counts in (*(counts for counts in by_file.values() if len(counts) > 1), everyone):
        found |= dict(_at_another_rate(counts))
    return found


def _in_a_larger_unit(annotation: Annotation, duration_s: float, settings: IngestSettings) -> str | None:
    """Several labels crowd into a sixtieth of the video, where minutes or hours would spread them over it."""
    intervals, end_s, is_open = annotation.intervals, annotation.end, annotation.is_open
    if not annotation.guess or len(intervals) < 2 or (settings.partial_labels and not is_open):
        return None
    first_s = min(interval.start_s for interval in intervals)
    may_be_clock = annotation.guess == "mm:ss" and first_s >= 60 and end_s <= 24 * 60
    if annotation.guess == "seconds":  # Such as 8.15, or 0815.
        may_be_clock = is_open and 1 <= first_s <= end_s < 2400
    spread_s = 60 * (end_s - first_s if may_be_clock else end_s)
    is_clock_like = may_be_clock and annotation.guess == "mm:ss"
    # By the wall clock, a surgery may outlast its recording.
    if spread_s > (
        (3 if is_open else 1.5) * duration_s if is_clock_like else duration_s + min(60, duration_s / 10)
    ):
        return None
    if (
        not (is_open or is_clock_like)
        and spread_s < duration_s / 2
        and (len(intervals) < 3 or annotation.step)
    ):
        return None  # The start of someone's work, which gets a warning.
    if annotation.guess == "seconds":
        others, names = (
            "minutes, mm.ss or fractions of a day",
            "start_s, start_min, 'start (mm.ss)' or start_days",
        )
    else:
        others, names = "hh:mm", "'start (mm:ss)' or 'start (hh:mm)'"
    return (
        f"read as {annotation.guess}, all times in {annotation.file} lie between {first_s:g} and {end_s:g} s "
        f"of a video of {duration_s:.0f} s, so they may be {others}. Say which in the header: {names}"
        + (f". {TIME_OF_DAY_REMEDY}" if may_be_clock else "")
    )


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
                f"Give --source-fps {fps:g}, or if they stop early on purpose, --set partial_labels=true",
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

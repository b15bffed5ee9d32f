"""Labels that fit their videos badly as they were read, and well if they are read another way."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import median
from typing import NamedTuple

from surglake.readers.records import Annotation, Recording
from surglake_schemas.settings.ingest import IngestSettings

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
        rates = [fps for fps in (settings.source_fps or recording.source_fps, native_fps) if fps]
        if (phases := recording.phases) and phases.in_frames and rates and not settings.partial_labels:
            by_file[phases.file].append(_Count(video_id, phases, duration_s, rates))
    everyone = [count for counts in by_file.values() for count in counts]
    for counts in (*(counts for counts in by_file.values() if len(counts) > 1), everyone):
        found |= dict(_at_another_rate(counts))
    return found


@dataclass(frozen=True)
class _Count:
    """Phases in frame numbers, beside the length of their video."""

    video_id: str
    phases: Annotation
    duration_s: float
    rates: list[float]
    """That they may have been read at: a stated one, then the video's own."""

    @property
    def frames(self) -> float:
        return self.phases.end - (self.phases.first_frame or 0)

    def short_s(self, fps: float) -> float:
        return self.duration_s - self.frames / fps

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
    fps = _fitting_rate([count for count in counts if not count.phases.is_open])
    for count in counts:
        if fps and (count.phases.is_open or not count.fits) and abs(count.rates[0] / fps - 1) > _SAME_END:
            yield (
                count.video_id,
                f"the frame numbers in {count.phases.file} end at "
                f"{count.frames / count.rates[0] / count.duration_s:.0%} of the video if they count at "
                f"{count.rates[0]:.4g} fps, but they look counted at {fps:g} fps, as by an annotation tool. "
                f"Give --source-fps {fps:g}, or if they stop early on purpose, --set partial_labels=true",
            )


def _fitting_rate(counts: Sequence[_Count]) -> float | None:
    """Partial labels can end at some rate's last frame by chance, so an unusual rate needs more evidence."""
    rates: list[float] = list(_USUAL_RATES)
    differ = len({round(count.duration_s) for count in counts}) > 1
    if differ and (implied := median(count.frames / count.duration_s for count in counts)) > 0:
        rates += [float(f"{implied:.{digits}g}") for digits in (2, 3, 4, 6)]
    exact = {fps: sum(count.ends_exactly(fps) for count in counts) for fps in rates}
    if 2 * max(exact.values()) > len(counts):
        return max(exact, key=exact.__getitem__)
    near = {fps: sum(count.ends_nearly(fps) for count in counts) for fps in _USUAL_RATES}
    if differ and max(near.values()) >= max(3, 0.75 * len(counts)):
        return max(near, key=near.__getitem__)
    return None

"""Where labels meet their video: frame numbers become seconds, and the two lengths are compared."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from surglake.readers.intervals import Times
from surglake.readers.records import Annotation, Recording
from surglake.readers.sheets.timecodes import unpacked
from surglake.readers.sheets.times import TIME_OF_DAY_REMEDY
from surglake.video import VideoInfo, frame_edges_s
from surglake.video.container import MAX_DURATION_S
from surglake_schemas.errors import SurglakeError
from surglake_schemas.records import Interval, Labels
from surglake_schemas.settings.ingest import IngestSettings

_ROUNDING_S = 1e-3
_SAME_RATE = 0.1
"""A stated rate this near the video's may be a rounded one, so that the video's own frames count."""


@dataclass(frozen=True)
class FrameClock:
    """From the numbers in label files and image names to seconds."""

    fps: float | None
    edges_s: Times | None = None
    """The true start of each frame, then the end of the last. Beyond them, frames go on at `fps`."""
    first_image: int | None = None

    def seconds(self, number: float, first_frame: int | None = None) -> float:
        if self.fps is None:
            raise SurglakeError(
                "its frame numbers come with no rate: give one, such as the option `source_fps=25`"
            )
        position = number - (first_frame or 0 if self.first_image is None else self.first_image)
        if self.edges_s is None or position < 0:
            return position / self.fps
        known = int(min(position, len(self.edges_s) - 1))
        return float(self.edges_s[known]) + (position - known) / self.fps


def frame_clock(recording: Recording, infos: Sequence[VideoInfo], settings: IngestSettings) -> FrameClock:
    """`infos` describes the recording's videos, whose frames are timed only if something counts them."""
    stated_fps = settings.source_fps or recording.source_fps
    if recording.image_step_s:
        return FrameClock(1 / recording.image_step_s, first_image=0)
    if not infos and (recording.stills or (recording.masks and not recording.is_sparse)):
        first_image = 0 if recording.is_sparse else min(recording.stills or recording.masks)
        return FrameClock(recording.images_fps or stated_fps, first_image=first_image)
    counts_frames = recording.masks or any(a.in_frames or a.timecode for a in recording.annotations)
    if not infos or not counts_frames:
        return FrameClock(stated_fps)
    offsets_s = np.cumsum([0, *(info.duration_s for info in infos)])
    parts = [frame_edges_s(f.location)[:-1] + offsets_s[n] for n, f in enumerate(recording.videos)]
    edges_s = np.concatenate([*parts, offsets_s[-1:]])
    native_fps = float((len(edges_s) - 1) / edges_s[-1])
    if stated_fps and not _means_own_frames(stated_fps, native_fps, recording.phases, float(edges_s[-1])):
        return FrameClock(stated_fps)
    return FrameClock(native_fps, edges_s)


def _means_own_frames(
    stated_fps: float, native_fps: float, phases: Annotation | None, duration_s: float
) -> bool:
    """30 is a rounded 29.18, but 24 is no rounded 25. Labels that end with the video may settle it."""
    if abs(stated_fps / native_fps - 1) > _SAME_RATE:
        return False
    if phases and phases.in_frames and not phases.is_open:
        for fps in (native_fps, stated_fps):
            if abs(phases.frames - duration_s * fps) <= 1 + (phases.step or 1):
                return fps == native_fps
    is_whole = native_fps >= 1 and abs(native_fps / round(native_fps) - 1) < 0.002
    return not is_whole or round(stated_fps) == round(native_fps)


@dataclass
class Aligned:
    labels: Labels
    duration_s: float
    step_s: float | None
    """How long each phase label lasts, if they were given per sample."""
    warnings: list[str] = field(default_factory=list)
    annotators: dict[str, tuple[Interval, ...]] = field(default_factory=dict)


def align(
    recording: Recording, clock: FrameClock, duration_s: float | None, settings: IngestSettings
) -> Aligned:
    """Labels in seconds, cut to the video's length. With no video, they decide the length themselves."""
    label_fps = (settings.source_fps or recording.source_fps) if recording.images_fps else clock.fps
    given = (recording.phases, recording.tools, recording.timestamps, recording.out_of_body)
    annotations = [
        a and _from_first_image(unpacked(a, label_fps), clock, settings)
        for a in (*given, *recording.annotators.values())
    ]
    phases, tools, timestamps, marks, *own = annotations
    if recording.images_fps and any(a and a.in_frames and a.first_frame is not None for a in annotations):
        if (clock.first_image or 0) > 1:
            raise SurglakeError(
                f"with images_fps, its images must count from 0 or 1, not {clock.first_image}"
            )
        clock = FrameClock(label_fps)
    elif phases and _counts_images_from_its_own_start(phases, recording):
        clock = FrameClock(clock.fps)
    step_s = None
    if phases and phases.step:
        step_s = phases.step / clock.fps if phases.in_frames and clock.fps else phases.step
    has_video = duration_s is not None
    if duration_s is None and recording.stated_frames:
        duration_s = clock.seconds(recording.stated_frames)
    ends_s = [_end_s(annotation, clock) if annotation else 0.0 for annotation in annotations]
    last_s = max([ends_s[0], *ends_s[len(given) :]]) or ends_s[1] or max(ends_s)
    aligned = Aligned(Labels(), last_s if duration_s is None else duration_s, step_s)
    if not 0 < aligned.duration_s <= MAX_DURATION_S:
        limit = f"the limit is {MAX_DURATION_S // 3600} hours"
        raise SurglakeError(f"it lasts {aligned.duration_s:.0f} s ({limit}): check the unit of its times")
    for annotation, end_s in zip(annotations, ends_s, strict=True):
        if annotation:
            said = _compare_lengths(annotation, end_s, aligned.duration_s, clock, recording, settings)
            aligned.warnings += [] if annotation is marks else said
    if phases and not has_video and not recording.stated_frames and phases.intervals[-1].end_s == math.inf:
        aligned.warnings.append(
            f"with no video to say where it ends, the last {phases.intervals[-1].name!r} was left out"
        )

    def in_seconds(annotation: Annotation | None, part: str) -> tuple[Interval, ...]:
        timed = (
            (_timed(annotation, interval, clock) for interval in getattr(annotation, part))
            if annotation
            else ()
        )
        cut = (i._replace(start_s=max(i.start_s, 0.0), end_s=min(i.end_s, aligned.duration_s)) for i in timed)
        return tuple(sorted(interval for interval in cut if interval.start_s < interval.end_s))

    aligned.labels = Labels(
        in_seconds(phases, "intervals"),
        in_seconds(tools, "intervals"),
        in_seconds(tools, "spans"),
        tuple(sorted({*in_seconds(phases, "out_of_body"), *in_seconds(marks, "intervals")})),
        timestamps=_moments(timestamps, clock, aligned.duration_s) if timestamps else (),
    )
    aligned.annotators = {
        n: in_seconds(a, "intervals") for n, a in zip(recording.annotators, own, strict=True)
    }
    return aligned


def _moments(timestamps: Annotation, clock: FrameClock, duration_s: float) -> tuple[Interval, ...]:
    timed = (_timed(timestamps, moment, clock) for moment in timestamps.intervals)
    inside = ((min(max(i.start_s, 0.0), duration_s), i) for i in timed)
    return tuple(sorted(i._replace(start_s=time_s, end_s=time_s) for time_s, i in inside))


def _from_first_image(annotation: Annotation, clock: FrameClock, settings: IngestSettings) -> Annotation:
    """A frame folder starts at its first image, but times may count from a frame that was not kept."""
    first = clock.first_image or 0
    if annotation.in_frames or first <= 1:
        return annotation
    if settings.first_frame is None:
        raise SurglakeError(
            f"its images start at number {first}: set first_frame=0 if the times in {annotation.file} "
            f"count from frame 0, or first_frame={first} if they count from that image"
        )
    shift_s = clock.seconds(settings.first_frame)

    def shifted(intervals: Sequence[Interval]) -> tuple[Interval, ...]:
        return tuple(i._replace(start_s=i.start_s + shift_s, end_s=i.end_s + shift_s) for i in intervals)

    return replace(
        annotation,
        intervals=shifted(annotation.intervals),
        spans=shifted(annotation.spans),
        out_of_body=shifted(annotation.out_of_body),
    )


def _counts_images_from_its_own_start(phases: Annotation, recording: Recording) -> bool:
    """Images 1 to N, as ffmpeg numbers them, often come with labels 0 to N - 1; or the other way round."""
    if not (recording.stills and phases.covers_video and phases.step == 1 and phases.first_frame is not None):
        return False
    span, first = phases.spans[0], min(recording.stills)
    return first <= 1 and span.end_s - span.start_s == max(recording.stills) - first + 1


def _timed(annotation: Annotation, interval: Interval, clock: FrameClock) -> Interval:
    if not annotation.in_frames:
        return interval
    start_s, end_s = (clock.seconds(number, annotation.first_frame) for number in interval[:2])
    return interval._replace(start_s=start_s, end_s=end_s)


def _end_s(annotation: Annotation, clock: FrameClock) -> float:
    return clock.seconds(annotation.end, annotation.first_frame) if annotation.in_frames else annotation.end


def _compare_lengths(
    annotation: Annotation,
    end_s: float,
    duration_s: float,
    clock: FrameClock,
    recording: Recording,
    settings: IngestSettings,
) -> list[str]:
    step_s = (annotation.step or 0) / (clock.fps or 1 if annotation.in_frames else 1)
    lengths = f"the labels in {annotation.file} end at {end_s:.2f} s and the video at {duration_s:.2f} s"
    remedy = _remedy(annotation, duration_s, clock, recording)
    # The last per-sample label may reach up to one step beyond the last frame.
    short_s = duration_s - end_s
    image_s = 1 / recording.images_fps if recording.images_fps else 0
    if -annotation.slack_s - image_s - _ROUNDING_S <= short_s <= image_s:
        return []
    over_s = -short_s - step_s - annotation.slack_s
    limit = f"more than label_tolerance_s = {settings.label_tolerance_s:g} apart"
    if over_s > settings.label_tolerance_s:
        raise SurglakeError(f"{lengths}, {limit}. {remedy}")
    if (
        annotation.covers_video
        and short_s - step_s > settings.label_tolerance_s
        and not settings.partial_labels
    ):
        raise SurglakeError(
            f"{lengths}, {limit}. {remedy}. If they stop early on purpose, set partial_labels=true"
        )
    is_open = any(interval.end_s == math.inf for interval in (*annotation.intervals, *annotation.spans))
    if -short_s > max(step_s - _ROUNDING_S, _ROUNDING_S) or (
        annotation.covers_video and short_s > _ROUNDING_S
    ):
        return [lengths]
    if not is_open and not annotation.step and end_s < duration_s / 20:
        return [f"{lengths}: check their unit"]
    return []


def _remedy(annotation: Annotation, duration_s: float, clock: FrameClock, recording: Recording) -> str:
    if not annotation.in_frames:
        if annotation.start > duration_s / 4:
            return TIME_OF_DAY_REMEDY
        remedy = "For frame numbers or milliseconds, name the columns like start_frame or start_ms"
        if duration_s / 2 < annotation.end / 60 <= duration_s + 1:
            remedy += ". If a spreadsheet took 4:12 for hours and minutes, write 0:04:12"
        return remedy
    read_at = f"Their frame numbers were read at {clock.fps:.4g} fps"
    if recording.stills and not recording.videos:
        return (
            f"{read_at}. If the images are only some of those frames, give the frames' rate as "
            "the option `source_fps` and the images' as images_fps"
        )
    fitting = (
        "" if annotation.is_open else f" (at {annotation.frames / duration_s:.4g} they would end with it)"
    )
    return f"{read_at}; for another rate give the option `source_fps`{fitting}"

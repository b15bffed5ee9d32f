"""One new or changed recording: what it is, whether its labels fit, and the work that would load it."""

from collections.abc import Mapping
from dataclasses import astuple, dataclass, field, replace

from surglake.ingestion import stills
from surglake.ingestion.feature_files import describe_features
from surglake.ingestion.hashing import content_hash, part_hashes, size_prefix, stamp
from surglake.ingestion.payloads import image_size
from surglake.ingestion.tasks import ONE_VIDEOS_ERRORS, DecodeTask, FeatureTask, ImageTask, Still, WriteTask
from surglake.lake.redactions import redacted_fingerprint
from surglake.lake.samples import Slot
from surglake.readers.alignment import FrameClock, align, frame_clock
from surglake.readers.coco.drawing import source_of
from surglake.readers.records import MaskClasses, Recording
from surglake.storage import Location
from surglake.video import VideoInfo, first_sample_from, probe
from surglake.video.hiding import Hiding
from surglake_schemas.errors import SurglakeError
from surglake_schemas.records import Interval, Labels, Video, fingerprint
from surglake_schemas.settings.ingest import IngestSettings
from surglake_schemas.tables import FEATURES, FRAMES, GROUND_TRUTH, IMPORTED, MASKS, SampleTable

MAKERS = {FRAMES.name: None, MASKS.name: GROUND_TRUTH, FEATURES.name: IMPORTED}
"""The sample tables that ingest fills, with the `source` of its rows."""
_HASHED_SETTINGS = {
    *("max_short_side_px", "jpeg_quality", "layout", "source_fps", "features_fps", "first_frame"),
    *("label_tolerance_s", "partial_labels", "phase_names", "label_level", "cadis_task", "class_map"),
}
"""One more would change every stored `label_hash`. Other settings count by what they make of a recording."""


@dataclass
class VideoPlan:
    video: Video
    labels: Labels | None = None
    """None leaves the stored labels alone."""
    annotators: dict[str, tuple[Interval, ...]] = field(default_factory=dict)
    tasks: list[WriteTask] = field(default_factory=list)
    dropped: list[SampleTable] = field(default_factory=list)
    """Tables that hold rows from files which the source no longer has."""
    adds_to_stored: bool = False
    """`video` is a stored one, which is not at fault if what this plan adds to it does not fit."""
    labels_left: frozenset[str] = frozenset()
    """The fields of `labels` that the source does not speak of. The stored ones stay."""
    is_another_surgery: bool = False
    """It replaces the stored video of its id on request, and takes over none of its labels."""
    is_copy: bool = False

    def fail(self, *problems: str) -> None:
        self.video = replace(self.video, status="failed", error="; ".join(problems), fingerprint=None)
        self.labels, self.annotators, self.tasks, self.dropped = None, {}, [], []


@dataclass(frozen=True)
class Examination:
    """Picklable, so that hashing and probing can run near the data."""

    lake: Location
    dataset: str
    recording: Recording
    settings: IngestSettings
    classes: MaskClasses | None
    stored: Video | None
    skip_hashing: bool = False
    redactions: Mapping[str, tuple[Hiding, ...]] = field(default_factory=dict)
    """By content hash: at least those of any content of this size."""

    @property
    def adds_to_stored(self) -> bool:
        """Labels or features that come without their video belong to the one that the lake already holds."""
        recording, stored = self.recording, self.stored
        if recording.videos or recording.stills or stored is None or stored.status != "ready":
            return False
        return stored.max_short_side_px is not None or (
            not recording.content and stored.source_stamp is not None
        )

    @property
    def known_hash(self) -> str | None:
        content = self.recording.content
        if self.stored and len(self.recording.videos) > 1 and not self.stored.part_hashes:
            return None
        if self.stored and (self.adds_to_stored or (content and self.stored.source_stamp == stamp(content))):
            return self.stored.content_hash
        return None if content else fingerprint(self.dataset, self.recording.video_id)

    @property
    def label_hash(self) -> str:
        """Of all that a row depends on besides the content and `videos.csv`'s descriptions."""
        r = self.recording
        labels = [
            (a.intervals, a.spans, a.in_frames, a.first_frame, a.step) for a in (r.phases, r.tools) if a
        ]
        extras = (
            stamp([*r.masks.values(), *filter(None, [r.features])]),
            self.classes and astuple(self.classes),
        )
        settings = self.settings.model_dump(include=_HASHED_SETTINGS)
        settings |= {name: value for name in ("images_fps", "is_width_first") if (value := getattr(r, name))}
        if r.phases and r.phases.out_of_body:
            settings["out_of_body"] = r.phases.out_of_body
        more = {**r.annotators, " timestamps": r.timestamps, " out of body": r.out_of_body}
        settings |= {f":{n}": (a.intervals, a.in_frames, a.first_frame) for n, a in more.items() if a}
        if r.videos and round(self.settings.source_fps or 0) == 24:
            # Lakes hold such labels that were read at 25 fps, as if 24 were that rate rounded.
            settings["exact_rate"] = True
        return fingerprint(labels, extras, r.source_fps, r.stated_frames, r.problems, r.warnings, settings)

    @property
    def is_unchanged(self) -> bool:
        """Known without opening a file."""
        row = self.stored
        if row is None or row.status != "ready" or not self.known_hash or row.label_hash != self.label_hash:
            return False
        if (row.redactions or 0) != len(self.redactions.get(self.known_hash, ())):
            return False
        return not self.adds_to_stored and (
            row.fps in (None, self.settings.fps)
            or bool(self.recording.stills or (self.recording.masks and not self.recording.videos))
        )

    @property
    def cost_s(self) -> float:
        unread = [] if self.known_hash or self.skip_hashing else self.recording.content
        files = [*unread, *self.recording.masks.values()]
        reading_s = sum(1e-4 + f.size / 4e9 if f.location.is_local else 0.02 + f.size / 1e8 for f in files)
        return 0.001 + 0.01 * len(self.recording.videos) + reading_s


def examine(examination: Examination) -> VideoPlan:
    recording, stored = examination.recording, examination.stored
    content = recording.content
    row = Video(examination.dataset, recording.video_id, source_stamp=stamp(content) if content else None)
    plan = VideoPlan(stored, adds_to_stored=True) if stored and examination.adds_to_stored else VideoPlan(row)
    try:
        digest, parts = examination.known_hash, stored.part_hashes if stored else None
        if digest is None and examination.skip_hashing:
            digest, parts = size_prefix(content) + recording.video_id, None
        elif digest is None:
            digest, parts = content_hash(content), part_hashes(recording.videos)
        if not examination.adds_to_stored:
            plan.video = replace(
                plan.video, content_hash=digest, part_hashes=parts, label_hash=examination.label_hash
            )
        _Planner(examination, plan).run()
    except ONE_VIDEOS_ERRORS as error:
        plan.fail(*recording.problems, str(error))
    else:
        if recording.problems:
            plan.fail(*recording.problems)
    return plan


class _Planner:
    def __init__(self, examination: Examination, plan: VideoPlan) -> None:
        self.examination, self.plan = examination, plan
        self.recording, self.settings = examination.recording, examination.settings
        self.warnings = list(self.recording.warnings)

    def run(self) -> None:
        recording = self.recording
        infos = [probe(file.location) for file in recording.videos]
        clock = frame_clock(recording, infos, self.settings)
        if clock.fps is None and (stored := self.examination.stored):
            clock = replace(clock, fps=stored.native_fps)
        if self.examination.adds_to_stored:
            clock = replace(clock, first_image=None)  # The stored video starts at its frame 0.
        images: list[Still] = []
        if infos:
            self._videos(infos)
        elif (recording.stills or recording.masks) and not self.examination.adds_to_stored:
            images = self._stills(clock)
        if recording.masks:
            self._masks(clock, images)
        if recording.features:
            self._features(recording.features.location)
        aligned = align(recording, clock, self.plan.video.duration_s, self.settings)
        if self.plan.video.duration_s is None:
            rate = (
                min(self.settings.fps, round(1 / aligned.step_s, 9)) if aligned.step_s else self.settings.fps
            )
            self._grid(aligned.duration_s, rate, native_fps=clock.fps)
        self.plan.labels, self.plan.annotators = aligned.labels, aligned.annotators
        warnings = dict.fromkeys([*self.plan.video.warnings, *self.warnings, *aligned.warnings])
        self.plan.video = replace(self.plan.video, warnings=list(warnings))

    def _grid(self, duration_s: float, fps: float | None, *reading: object, **columns: object) -> None:
        """Fix the video's length and rate, and with them its fingerprint."""
        if self.recording.videos or self.recording.stills:
            columns |= self.settings.sampling.model_dump(exclude={"fps"})
        if fps is not None:
            columns["frame_count"] = max(1, first_sample_from(duration_s, fps))
        video = replace(self.plan.video, duration_s=duration_s, fps=fps, **columns)  # type: ignore[arg-type]
        # Images and labels take their times from names and settings, which their bytes do not show.
        timing = [] if self.recording.videos else [duration_s, sorted(self.recording.stills)]
        made_from = fingerprint(video.content_hash, video.sampling.model_dump(), *timing, *reading)
        made_from = redacted_fingerprint(made_from, self._redactions)
        self.plan.video = replace(video, fingerprint=made_from, redactions=len(self._redactions) or None)

    @property
    def _redactions(self) -> tuple[Hiding, ...]:
        return self.examination.redactions.get(self.plan.video.content_hash or "", ())

    def _slot(self, table: SampleTable, *inputs: object) -> Slot:
        video = self.plan.video
        made_from = fingerprint(video.fingerprint, *inputs) if inputs else video.fingerprint or ""
        return Slot(
            self.examination.lake, table, video.dataset, video.video_id, MAKERS[table.name], made_from
        )

    def _videos(self, infos: list[VideoInfo]) -> None:
        first, fps, offset_s = infos[0], self.settings.fps, 0.0
        duration_s = sum(info.duration_s for info in infos)
        self._grid(duration_s, fps, width=first.width, height=first.height, native_fps=first.native_fps)
        for file, info in zip(self.recording.videos, infos, strict=True):
            samples = range(
                first_sample_from(offset_s, fps), first_sample_from(offset_s + info.duration_s, fps)
            )
            if samples:
                task = DecodeTask(
                    self._slot(FRAMES),
                    file.location,
                    info,
                    offset_s,
                    self.settings.sampling,
                    samples,
                    self._redactions,
                )
                self.plan.tasks.append(task)
            self.warnings += info.warnings(file.location.name, self.settings.label_tolerance_s)
            offset_s += info.duration_s

    def _stills(self, clock: FrameClock) -> list[Still]:
        files = self.recording.stills or self.recording.masks
        width, height = image_size(source_of(files[min(files)]))
        described = {"width": width, "height": height, "native_fps": clock.fps}
        if clock.fps is None and self.recording.is_untimed and not self.recording.annotations:
            clock = replace(clock, fps=1.0)
        if not self.recording.is_sparse and (grid := stills.regular(files, clock)):
            images, fps = grid
            if fps > 120:
                raise SurglakeError(
                    f"its frames come at {fps:g} fps, over the limit of 120: check the option `source_fps`"
                )
            self._grid(len(images) / fps, fps, **described)
            if len(images) > len(files):
                self.warnings.append(
                    f"{len(images) - len(files)} frames are missing; the one before each stands in"
                )
        else:
            images = stills.scattered(files, clock)
            self._grid(clock.seconds(max(files) + 1), None, frame_count=len(images), **described)
            if not self.recording.is_sparse:
                self.warnings.append(
                    "its frames are not evenly spaced, so they have no rate for a temporal model"
                )
        if self.recording.stills:
            self.plan.tasks.append(
                ImageTask(
                    self._slot(FRAMES),
                    images,
                    width * height,
                    self.settings.sampling,
                    redactions=self._redactions,
                )
            )
        return images

    def _masks(self, clock: FrameClock, images: list[Still]) -> None:
        recording, video, classes = self.recording, self.plan.video, self.examination.classes
        if images:
            masks = stills.masks_of_stills(recording.masks, recording.stills or recording.masks, images)
        elif recording.image_step_s:
            self.warnings.append(
                "its masks were left out: their times are too rough to pair them with its frames"
            )
            return
        elif video.fps:
            masks = stills.masks_of_samples(recording.masks, clock, video.fps, video.frame_count)
        else:
            masks = stills.scattered(recording.masks, clock)
        if unused := len(recording.masks) - len({mask.source for mask in masks}):
            self.warnings.append(
                f"{unused} of its {len(recording.masks)} masks are of frames that are not sampled"
            )
        if masks and classes:
            digest = self.examination.skip_hashing or content_hash(list(recording.masks.values()))
            slot = self._slot(MASKS, digest, [mask.frame_index for mask in masks], astuple(classes))
            pixels = (video.width or 0) * (video.height or 0)
            self.plan.tasks.append(ImageTask(slot, masks, pixels, self.settings.sampling, classes))

    def _features(self, source: Location) -> None:
        array = describe_features(source, self.recording, self.plan.video, self.settings)
        # A square array has the same length both ways round.
        reading = ["width first"] if array.is_width_first else []
        if self.plan.video.duration_s is None:
            self._grid(array.rows / array.fps, array.fps, *reading)
            slot = self._slot(FEATURES)
        else:
            digest = self.examination.skip_hashing or content_hash([source.stat()])
            slot = self._slot(FEATURES, digest, array.fps, *reading)
        video = self.plan.video
        self.plan.tasks.append(FeatureTask(slot, array, video.fps or array.fps, video.frame_count))

"""What every reader yields."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

from surglake.storage import File
from surglake_schemas.records import Interval, Split

Guess = Literal["seconds", "mm:ss"]
"""How times were read that do not state their unit: 21 could also be minutes, and 8:15 hours and minutes."""


class Timecode(NamedTuple):
    highest_frame: int
    drops_frames: bool


@dataclass(frozen=True)
class Annotation:
    """Phases or tools as their file gives them, before they meet the video. An end may be infinite."""

    file: str
    intervals: tuple[Interval, ...]
    in_frames: bool = False
    """Starts and ends are frame numbers (ends exclusive), not seconds."""
    first_frame: int | None = 0
    """The number of the video's first frame. None if the numbers are those of image files."""
    step: float | None = None
    """How long each label lasts, if they are given per sample."""
    spans: tuple[Interval, ...] = ()
    """Where rows were given, whether or not they name anything."""
    covers_video: bool = False
    """The format labels every moment, so it must end where the video does."""
    places: dict[str, str] = field(default_factory=dict, compare=False)
    """Where each name first appears, for messages."""
    guess: Guess | None = None
    timecode: Timecode | None = None
    """Set while its times are packed timecodes, which need the video's rate."""
    slack_s: float = 0
    """How far its times may reach beyond the video only because they are coarse."""
    out_of_body: tuple[Interval, ...] = ()
    """Stretches that it marks so, on top of its phases."""

    @property
    def start(self) -> float:
        return min((interval.start_s for interval in self.intervals), default=0.0)

    @cached_property
    def end(self) -> float:
        """The last time or frame number that the file gives."""
        given = (*self.intervals, *self.spans)
        return max((i.start_s if i.end_s == math.inf else i.end_s for i in given), default=0.0)

    @property
    def frames(self) -> float:
        """How many there are up to `end`, if it counts frames."""
        return self.end - (self.first_frame or 0)

    @cached_property
    def is_open(self) -> bool:
        """Its last label lasts until the video ends."""
        return any(interval.end_s == math.inf for interval in self.intervals)


class Identity(NamedTuple):
    """Whose a video is, as its source says. Whatever is not known is empty."""

    patient: str = ""
    """From the column of that name, which is meant for a study's own patient ids."""
    number: str = ""
    """The hospital's."""
    name: str = ""
    born: str = ""


@dataclass
class Recording:
    """One surgery: its files, its labels and what is wrong with them."""

    video_id: str
    videos: list[File] = field(default_factory=list)
    """Played one after the other."""
    stills: dict[int, File] = field(default_factory=dict)
    """By frame number, as are `masks`."""
    masks: dict[int, File] = field(default_factory=dict)
    features: File | None = None
    features_fps: float | None = None
    """Their rows per second, if the layout says."""
    is_width_first: bool | None = None
    """Whether its features are stored as (width, time); None if the source does not show it."""
    images_fps: float | None = None
    """Set if its images are numbered one after the other, while its labels count the frames of the video."""
    image_step_s: float | None = None
    """Set if its images and masks count steps of about this length from 0, and not a video's frames."""
    is_sparse: bool = False
    """Its images are scattered frames, with no rate of their own."""
    is_untimed: bool = False
    """Its images need no rate: without one they count as a second apart."""
    phases: Annotation | None = None
    tools: Annotation | None = None
    annotators: dict[str, Annotation] = field(default_factory=dict)
    """Each named person's own phases."""
    is_unanimous: bool = False
    """No file gave `phases` as the truth: they are what all its annotators say."""
    timestamps: Annotation | None = None
    """Moments somewhere inside each phase."""
    out_of_body: Annotation | None = None
    """From another file than its phases."""
    source_fps: float | None = None
    """The rate that its frame numbers count at, according to the layout or `videos.csv`."""
    stated_frames: int | None = None
    split: Split | None = None
    patient: str | None = None
    identity: Identity | None = None
    """It goes to the key, if there is one, and never to the lake."""
    metadata: dict[str, str] = field(default_factory=dict)
    has_neutral_id: bool = False
    """Its files' names may name the patient, and must not reach the lake."""
    problems: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def content(self) -> list[File]:
        """The files that are the surgery: its pixels, or failing those its masks or features."""
        images = self.stills or self.masks
        return (
            self.videos or [images[n] for n in sorted(images)] or ([self.features] if self.features else [])
        )

    @property
    def source(self) -> str | None:
        """Its first file, or the folder of its images."""
        if not (content := self.content):
            return None
        is_file = self.videos or content == [self.features]
        return str(content[0].location if is_file else content[0].location.parent)

    @property
    def is_labelled(self) -> bool:
        """With something that a score could rest on."""
        is_confirmed = self.phases and any(interval.origin != "model" for interval in self.phases.intervals)
        return bool(is_confirmed or self.annotators or self.tools or self.masks)

    @property
    def phase_annotations(self) -> list[Annotation]:
        """All that name phases."""
        return [found for found in (self.phases, *self.annotators.values(), self.timestamps) if found]

    @property
    def annotations(self) -> list[Annotation]:
        return [*self.phase_annotations, *filter(None, (self.tools, self.out_of_body))]


@dataclass(frozen=True)
class MaskClasses:
    names: list[str]
    ids: dict[int, int]
    """From a value in a mask file (grey level, palette index or 0xRRGGBB) to its class id, or `IGNORE`."""
    anatomy_ids: list[int]
    instrument_ids: list[int]
    by_colour: bool = False

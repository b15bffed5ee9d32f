"""Rows of the small tables, as the library passes them around."""

import hashlib
import json
import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Literal, NamedTuple

from surglake_schemas.settings.base import Sampling

Split = Literal["train", "val", "test"]
Origin = Literal["file", "person", "model"]
"""Who gave a label: an ingested file, a person on the review page, or a model. A model's is never truth."""


def fingerprint(*inputs: object) -> str:
    """A short, stable digest of JSON-like values."""
    return hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()[:20]


def video_key(dataset: str, video_id: str) -> str:
    """Stands for a video in folder names and bundles, where its id could be unsafe or name a patient."""
    return fingerprint(dataset, video_id)


PSEUDONYM_PREFIX = "anon-"
"""Of the patient ids that ingest makes."""


def patient_key(patient: str) -> str:
    """Equal for one patient's spellings: case, separators and leading zeros do not count, as in P-01, p1."""
    parts = re.findall(r"\d+|[^\W\d_]+", unicodedata.normalize("NFKC", patient).casefold())
    return " ".join(part.lstrip("0") or "0" for part in parts) or patient


class Interval(NamedTuple):
    """`name` holds from `start_s` up to, but not at, `end_s`."""

    start_s: float
    end_s: float
    name: str = ""
    origin: Origin = "file"


class Tag(NamedTuple):
    """Whether the sample at `time_s` shows `tool`."""

    time_s: float
    tool: str
    present: bool


@dataclass(frozen=True)
class Labels:
    """One video's labels. Phases do not overlap. A tool is known to be absent only inside `tool_spans`."""

    phases: tuple[Interval, ...] = ()
    tools: tuple[Interval, ...] = ()
    tool_spans: tuple[Interval, ...] = ()
    """One with a name speaks of that tool alone."""
    out_of_body: tuple[Interval, ...] = ()
    """Marked on top of the phases, which go on meanwhile."""
    timestamps: tuple[Interval, ...] = ()
    """Moments that lie somewhere inside a phase. Each ends where it starts."""
    tags: tuple[Tag, ...] = ()
    """Each speaks of one sample, and there wins over `tools`."""

    @property
    def confirmed(self) -> "Labels":
        """Without the segments that a model made."""
        return replace(self, phases=tuple(i for i in self.phases if i.origin != "model"))

    @property
    def knows_tools(self) -> bool:
        return bool(self.tool_spans or self.tags)

    def renamed(self, names: Mapping[str, str]) -> "Labels":
        """With other names for some of its phases."""
        phases, timestamps = (
            tuple(i._replace(name=names.get(i.name, i.name)) for i in intervals)
            for intervals in (self.phases, self.timestamps)
        )
        return replace(self, phases=phases, timestamps=timestamps)

    @property
    def fingerprint(self) -> str:
        """Of the phases and tools."""
        return fingerprint(
            *(
                sorted((float(start_s), float(end_s), *rest) for start_s, end_s, *rest in intervals)
                for intervals in (self.phases, self.tools, self.tool_spans)
            ),
            *sorted(self.tags),
        )


@dataclass(frozen=True)
class Dataset:
    dataset: str
    layout: str
    phases: list[str] = field(default_factory=list)
    phase_aliases: dict[str, str] = field(default_factory=dict, kw_only=True)
    """From each name or id that label files and models may still use to the phase that it stands for."""
    first_phase_names: dict[str, str] = field(default_factory=dict, kw_only=True)
    """Of the renamed phases. Fingerprints use these, so that a new name makes nothing stale."""
    tools: list[str] = field(default_factory=list)
    classes: list[str] = field(default_factory=list)
    """Mask classes; a class's id is its position."""
    anatomy_class_ids: list[int] = field(default_factory=list)
    instrument_class_ids: list[int] = field(default_factory=list)
    added_phases: list[str] | None = None
    """Those of `phases` that only corrections name. Each leaves when no label uses it any more."""
    key_file: str | None = None
    """Where the key to its neutral ids was last seen."""
    kept_columns: list[str] | None = None
    """Columns of `videos.csv` that are stored on request, though they may identify a patient."""


@dataclass(frozen=True)
class Video:
    dataset: str
    video_id: str
    status: Literal["ready", "failed"] = "ready"
    error: str | None = None
    split: Split | None = None
    patient: str | None = None
    duration_s: float | None = None
    width: int | None = None
    height: int | None = None
    native_fps: float | None = None
    frame_count: int = 0
    """Samples on the grid, whether or not there are pixels for them."""
    fps: float | None = None
    """The sampling rate; None for sparse stills."""
    max_short_side_px: int | None = None
    jpeg_quality: int | None = None
    source: str | None = None
    source_stamp: str | None = None
    content_hash: str | None = None
    fingerprint: str | None = None
    """Of the content and its sampling. The video's rows in `frames` are valid if they carry the same."""
    label_hash: str | None = None
    """Of the labels last read from files, which a correction may since have replaced."""
    warnings: list[str] = field(default_factory=list)
    metadata: dict[str, str] = field(default_factory=dict)
    ingested_at: datetime | None = None
    part_hashes: list[str] | None = None
    """Of each file, for a surgery in several."""
    source_key: str | None = None
    """A digest of the folder that it was last ingested from, which a neutral id would otherwise hide."""
    phases_key: str | None = None
    """The same for its phase labels; `tools_key` for its tools. Only that folder takes them away."""
    tools_key: str | None = None
    split_chosen: bool | None = None
    """True if a person chose its split, which then stands in place of what the source's files say."""
    redactions: int | None = None
    """How many of its content's rows in the table of that name have been carried out on its frames."""

    @property
    def key(self) -> str:
        return video_key(self.dataset, self.video_id)

    @property
    def hashes(self) -> set[str]:
        """What identifies its surgery. Files that cannot be read have nothing: all empty ones are alike."""
        if self.content_hash is None or (self.status == "failed" and self.duration_s is None):
            return set()
        return {self.content_hash, *(self.part_hashes or ())}

    def shares_files_with(self, other: "Video") -> bool:
        """All the files of one are among the other's. One in common, such as a title card, is not enough."""
        ours, theirs = (set(video.part_hashes or [video.content_hash or ""]) for video in (self, other))
        is_within = self.content_hash == other.content_hash or ours <= theirs or theirs <= ours
        return is_within and bool(self.hashes and other.hashes)

    @property
    def is_recording(self) -> bool:
        """Whether it is the record of a stream: predictions, and no footage."""
        return self.source == "stream"

    @property
    def sampling(self) -> Sampling:
        values = {name: getattr(self, name) for name in Sampling.model_fields}
        return Sampling(**{name: value for name, value in values.items() if value is not None})

"""What every format's reader yields."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from surglake.readers.names import tidy
from surglake.readers.records import Annotation
from surglake_schemas.errors import SurglakeError
from surglake_schemas.records import Interval

OUT_OF_BODY = "(out of body)"
"""In surglake's own exports, the name of a stretch that is marked so."""
_LONGEST_NAME = 200


@dataclass
class Track:
    """One row of an annotation tool's timeline: a tier in ELAN, a control in Label Studio."""

    annotation: Annotation
    """Its intervals may overlap. One that ends where it starts is a single moment."""
    videos: list[str] = field(default_factory=list)
    """What the file calls the video, the best name first."""
    title: str = ""
    annotator: str = ""
    slack: float = 0.05
    """An overlap up to this long is rounding. In the units of `annotation`."""
    points: Literal["starts", "timestamps"] | None = None
    """What its moments are, if the file says."""
    is_literal: bool = False
    """Every name but `OUT_OF_BODY` is a phase, whatever it sounds like."""
    parts: list[str] = field(default_factory=list)
    """The files that were played one after the other, if there were several."""
    frame_count: int | None = None
    """Of the video, if the track is made of tags on its frames."""
    problems: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def timeline(file: str, intervals: Iterable[Interval], **reading: object) -> Annotation:
    """Without the intervals that name nothing."""
    named = sorted(i._replace(name=name) for i in intervals if (name := tidy(i.name)))
    for interval in named:
        if len(interval.name) > _LONGEST_NAME:
            raise SurglakeError(
                f"{interval.name[:40]!r}... is too long for a phase: the limit is {_LONGEST_NAME}"
            )
        if interval.end_s < interval.start_s:
            raise SurglakeError(f"{interval.name!r} at {interval.start_s:g} ends before it starts")
    return Annotation(file, tuple(named), **reading)  # type: ignore[arg-type]


def number(text: object, what: str) -> float:
    try:
        value = float(str(text))
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise SurglakeError(f"{what} is {str(text)[:40]!r}, which is not a number")
    return value

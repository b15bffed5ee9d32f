"""BORIS: a project file, or its events exported as a table, aggregated or tabular. Times are in seconds."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Set
from dataclasses import dataclass, field
from typing import Annotated, Any

from pydantic import BaseModel, Field

from surglake.readers.exports.sheets import tables_with
from surglake.readers.exports.track import Track, number, timeline
from surglake.readers.folder import Entry
from surglake.readers.names import fold
from surglake.readers.sheets.sheet import Sheet, read_sheets
from surglake.readers.sheets.times import decimal_mark, parse_times
from surglake_schemas.errors import SurglakeError
from surglake_schemas.records import Interval

_OBSERVER = "observer|annotator|coder|rater"
"""BORIS has no such field, so people add an independent variable."""
_ROLES = {
    "observation": ("observationid",),
    "source": ("source",),
    "media": ("mediafile(name|path)?",),
    "offset": ("timeoffsets",),
    "subject": ("subject",),
    "behavior": ("behaviou?r",),
    "category": ("behaviou?ralcategory",),
    "start": ("starts",),
    "stop": ("stops",),
    "time": ("time",),
    "observer": (_OBSERVER,),
}
_STATUSES = {"START", "STOP", "POINT"}
_PAUSE_S = 0.0015
"""BORIS stops a state a millisecond before one that excludes it starts."""


@dataclass
class _Observation:
    media: list[str]
    observer: str
    offset_s: float
    """Was added to the video's own time."""
    spans: dict[str, list[Interval]] = field(default_factory=lambda: defaultdict(list))
    """By the title of their track."""
    started: dict[tuple[str, str], float] = field(default_factory=dict)

    def add(self, category: str, subject: str, behavior: str, start_s: float, end_s: float) -> None:
        title = _title(category, subject)
        self.spans[title].append(Interval(start_s - self.offset_s, end_s - self.offset_s, behavior))

    def toggle(self, category: str, subject: str, behavior: str, time_s: float) -> None:
        """A state's events start and stop it by turns."""
        if (start_s := self.started.pop((subject, behavior), None)) is None:
            self.started[subject, behavior] = time_s
        else:
            self.add(category, subject, behavior, start_s, time_s)

    def tracks(self, file: str, name: str) -> Iterator[Track]:
        parts = self.media if len(self.media) > 1 else []
        videos = [found for found in (*self.media[:1], name) if found]
        problems = [
            f"{file}: {behavior!r} starts at {start_s:g} s and never stops"
            for (_, behavior), start_s in self.started.items()
        ]
        for title, spans in self.spans.items() or ([("", [])] if problems else []):
            annotation = timeline(file, _without_pauses(spans))
            yield Track(annotation, videos, title, self.observer, parts=parts, problems=problems)


def _title(category: str, subject: str) -> str:
    return ": ".join(filter(None, [category, "" if subject == "No focal subject" else subject]))


def _without_pauses(spans: Iterable[Interval]) -> list[Interval]:
    ordered = sorted(spans)
    return [
        one._replace(end_s=other.start_s)
        if one.start_s < one.end_s < other.start_s < one.end_s + _PAUSE_S
        else one
        for one, other in zip(ordered, [*ordered[1:], *ordered[-1:]], strict=True)
    ]


class _Behavior(BaseModel):
    type: str
    code: str
    category: str | None = None


class _Stored(BaseModel):
    type: str = "MEDIA"
    file: dict[str, list[str]] | list[str] = []
    """By player."""
    offset_s: float = Field(0, alias="time offset", allow_inf_nan=False)
    events: list[Annotated[list[Any], Field(min_length=3)]] = []
    independent_variables: dict[str, Any] = {}


class _Project(BaseModel):
    behaviors_conf: dict[str, _Behavior]
    observations: dict[str, _Stored]


def read_project(document: Any, file: str) -> list[Track]:
    project, tracks = _Project.model_validate(document), list[Track]()
    behaviors = {behavior.code: behavior for behavior in project.behaviors_conf.values()}
    for name, stored in project.observations.items():
        variables = stored.independent_variables.items()
        observer = next((str(value) for key, value in variables if re.fullmatch(_OBSERVER, fold(key))), "")
        media = stored.file.get("1", []) if isinstance(stored.file, dict) else []
        observation = _Observation(media, observer, stored.offset_s)
        events = (
            (number(time, "an event's time"), str(who), str(code)) for time, who, code, *_ in stored.events
        )
        for time_s, subject, code in sorted(events):
            if code not in behaviors:
                raise SurglakeError(f"the behavior {code[:40]!r} is not in its ethogram")
            category = behaviors[code].category or ""
            if "state" in behaviors[code].type.lower():
                observation.toggle(category, subject, code, time_s)
            else:
                observation.add(category, subject, code, time_s, time_s)
        tracks += observation.tracks(file, name)
    return tracks


def _is_header(roles: Set[str]) -> bool:
    return roles >= {"subject", "behavior"} and ("time" in roles or roles >= {"start", "stop"})


def read_tables(entry: Entry) -> list[Track]:
    sheets = tables_with(entry, _ROLES, _is_header)
    # Older tabular exports give the offset above the header, as its name and then its value.
    above = read_sheets(entry, {"offset": _ROLES["offset"]}, bool) if sheets else []
    offsets = {s.worksheet: s.header[1] for s in above if s.roles["offset"] == 0 and len(s.header) > 1}
    return [track for sheet in sheets for track in _table(sheet, offsets.get(sheet.worksheet, ""))]


def _table(sheet: Sheet, offset: str) -> Iterator[Track]:
    roles = ["start", "stop"] if "start" in sheet else ["time"]
    mark, times_s = decimal_mark(cell for role in roles for cell in sheet[role]), []
    for role in roles:
        values, errors = parse_times(sheet[role], 1.0, mark or ("," if "," in "".join(sheet[role]) else None))
        if errors:
            raise SurglakeError(f"line {sheet.lines[min(errors)]}: {errors[min(errors)]}")
        times_s.append(values.tolist())
    # The column of statuses has changed its name, and some versions put it under none.
    statuses = next((cells for cells in sheet.columns if cells and set(cells) <= _STATUSES), None)
    if statuses is None and "start" not in sheet:
        raise SurglakeError("no column says of each event whether it is a START, a STOP or a POINT")
    observations: dict[str, _Observation] = {}
    for row in sorted(range(len(sheet.lines)), key=times_s[0].__getitem__):
        name = sheet["observation"][row]
        if name not in observations:
            offset_s = number((sheet["offset"][row] or offset or "0").replace(",", "."), "the time offset")
            observations[name] = _Observation([], sheet["observer"][row], offset_s)
        observation = observations[name]
        player = re.match(r"player #1:([^|]*)", sheet["source"][row])
        for media in player[1].split(";") if player else [sheet["media"][row]]:
            if media not in ("", "NA", *observation.media):
                observation.media.append(media)
        event = sheet["category"][row], sheet["subject"][row], sheet["behavior"][row]
        if "start" in sheet or (statuses and statuses[row] == "POINT"):
            observation.add(*event, times_s[0][row], times_s[-1][row])
        else:
            observation.toggle(*event, times_s[0][row])
    for name, observation in observations.items():
        yield from observation.tracks(sheet.name, name)

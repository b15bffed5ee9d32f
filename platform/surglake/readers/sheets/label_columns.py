"""Which columns of a label table mean what."""

import re
from collections.abc import Set
from dataclasses import replace
from pathlib import PurePosixPath

from surglake.readers.folder import IMAGE_SUFFIXES, Entry
from surglake.readers.names import fold
from surglake.readers.sheets.sheet import Roles, Sheet, read_sheets
from surglake.readers.sheets.times import UNITS_S
from surglake_schemas.errors import SurglakeError
from surglake_schemas.settings.ingest import IngestSettings

VIDEO_COLUMNS = (
    "(video)?(file(name)?|path)",
    "video(name|id)?",
    "(case|surgery|recording)(name|id|no|number)?",
)
START, END = "(?:phase)?(?:start|begin|from|onset)", "(?:phase)?(?:end|stop|to|until|finish|offset)"
DURATION = "(?:phase)?(?:duration|length|dauer|duree|durata|duracion|duracao|duur)"
INSIDE = "(?:time)?inside"
"""Heads the timestamps that lie somewhere inside a phase."""
_CLOCK = "(?P<clock>(?:h?h)?m?mssf*|minsec|h?hmm)"
_UNIT = f"(?:time|timestamp|timecode|tc)?(?:in)?(?:(?:decimal)?(?P<unit>{'|'.join(UNITS_S)})|{_CLOCK})?"
_FRAME = "frames?(?:no|nr|num|number|id|idx|index)?"
_EDITORS_MARK = "(?:timecode|tc|mark)"
TIME_ROLES = {
    "start": (
        f"(?:time|t)?{START}{_UNIT}",
        f"{START}{_FRAME}|{_FRAME}{START}|firstframe",
        f"{_EDITORS_MARK}(?:in|{START})",
    ),
    "end": (
        f"(?:time|t)?{END}{_UNIT}",
        f"{END}{_FRAME}|{_FRAME}{END}|lastframe",
        f"{_EDITORS_MARK}(?:out|{END})",
    ),
    "duration": (f"{DURATION}{_UNIT}", f"{DURATION}(?:in)?frames"),
    "at": (
        f"(?:t|time|timestamp|timecode|{INSIDE}){_UNIT}",
        "seconds?|secs?",
        _FRAME,
        "(?:image|img)(?:name|file|path)?|framename",
    ),
}
"""Each role's first pattern captures the unit or the clock format that a header states."""
_NOT_TIMES = re.compile(
    r"\b(notes?|comments?|remarks?|id|no|nr|number|index|row|count|score|rating|grade|confidence|version"
    r"|date|year|age|weight|height|bmi|room|surgeon|annotator|patient|fps|code|ml|mg|kg|mmhg|bpm)\b"
)


def label_roles(settings: IngestSettings) -> Roles:
    levels = ("(surgical)?phases?(name|label)?", "(surgical)?steps?(name|label)?")
    names = levels if settings.label_level == "phases" else levels[::-1]
    return {
        "video": VIDEO_COLUMNS,
        **TIME_ROLES,
        "clock_at_start": ("clockatstart",),
        "phase": (
            *names,
            "label(name)?|class|stage|action|annotation",
            "(phase|step|label|class)(id|no|idx)",
        ),
        "tool": ("(tool|instrument)(name)?",),
    }


def read_label_sheets(entry: Entry, settings: IngestSettings) -> list[Sheet]:
    """The file's tables that have a row for each segment, change or sample, under a header."""

    def is_header(roles: Set[str]) -> bool:
        return bool(roles & {"phase", "tool"} and roles & {"start", "at", "video"})

    sheets = []
    for sheet in read_sheets(entry, label_roles(settings), is_header):
        if "start" in sheet and "end" not in sheet and "duration" not in sheet:
            for name in (
                name for name in sheet.header if re.match("end(?!os)|stop|fin(ish|$)|bis", fold(name))
            ):
                raise SurglakeError(
                    f"{sheet.name}: if the column {name!r} holds end times, name it end or end_frame"
                )
        if "start" in sheet:
            sheets.append(replace(sheet, roles={r: i for r, i in sheet.roles.items() if r != "at"}))
        elif "at" in sheet:
            sheets.append(sheet)
        elif names_images(sheet, "video"):
            sheets.append(
                replace(sheet, roles={"at" if r == "video" else r: i for r, i in sheet.roles.items()})
            )
    return sheets


def names_images(sheet: Sheet, role: str) -> bool:
    return any(PurePosixPath(cell).suffix.lower() in IMAGE_SUFFIXES for cell in sheet[role][:1])


def counts_frames(sheet: Sheet, role: str) -> bool:
    return bool(re.search("frame|image|img", fold(sheet.title(role))))


def words_of(title: str) -> str:
    """`bloodLoss_ml` is "blood loss ml"."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", title).lower()))


def may_hold_times(title: str) -> bool:
    return not _NOT_TIMES.search(words_of(title))


def is_no_time(title: str) -> bool:
    """For a header that may be a phase's: `Patient id` is none, but `Patient positioning` may be."""
    return all(map(_NOT_TIMES.fullmatch, words_of(title).split()))

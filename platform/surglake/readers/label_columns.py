"""Which columns of a label table mean what, and the numbers in them."""

import math
import re
from collections.abc import Set
from dataclasses import replace
from pathlib import PurePosixPath

from surglake.readers.folder import IMAGE_SUFFIXES, Entry
from surglake.readers.intervals import Times
from surglake.readers.names import fold
from surglake.readers.sheets import Roles, Sheet, read_sheets
from surglake.readers.times import UNITS_S, parse_frames, parse_times
from surglake_schemas.errors import SurglakeError
from surglake_schemas.settings.ingest import IngestSettings

VIDEO_COLUMNS = (
    "(video)?(file(name)?|path)",
    "video(name|id)?",
    "(case|surgery|recording)(name|id|no|number)?",
)
_UNIT = f"(?:time|timestamp|timecode)?(?:in)?(?:(?P<unit>{'|'.join(UNITS_S)})|(?:h?h)?m?mssf*)?"
_FRAME = "frames?(?:no|nr|num|number|id|idx|index)?"
_START, _END = "(?:phase)?(?:start|begin|from|onset)", "(?:phase)?(?:end|stop|to|until|finish|offset)"
_TIME_ROLES = {
    "start": (f"(?:time|t)?{_START}{_UNIT}", f"{_START}{_FRAME}|{_FRAME}{_START}|firstframe"),
    "end": (f"(?:time|t)?{_END}{_UNIT}", f"{_END}{_FRAME}|{_FRAME}{_END}|lastframe"),
    "duration": (f"(?:duration|length){_UNIT}",),
    "at": (
        f"(?:t|time|timestamp){_UNIT}",
        "seconds?|secs?",
        _FRAME,
        "(?:image|img)(?:name|file|path)?|framename",
    ),
}


def _roles(settings: IngestSettings) -> Roles:
    levels = ("(surgical)?phases?(name|label)?", "(surgical)?steps?(name|label)?")
    names = levels if settings.label_level == "phases" else levels[::-1]
    return {
        "video": VIDEO_COLUMNS,
        **_TIME_ROLES,
        "phase": (
            *names,
            "label(name)?|class|stage|action|annotation",
            "(phase|step|label|class)(id|no|idx)",
        ),
        "tool": ("(tool|instrument)(name)?",),
    }


def read_label_sheets(entry: Entry, settings: IngestSettings) -> list[Sheet]:
    def is_header(roles: Set[str]) -> bool:
        return bool(roles & {"phase", "tool"} and roles & {"start", "at", "video"})

    sheets = []
    for sheet in read_sheets(entry, _roles(settings), is_header):
        if "start" in sheet and "end" not in sheet and "duration" not in sheet:
            for name in (
                name for name in sheet.header if re.match("end(?!os)|stop|fin(ish|$)|bis", fold(name))
            ):
                raise SurglakeError(
                    f"{sheet.name}: if the column {name!r} holds end times, name it end or end_frame"
                )
        if "start" in sheet or "at" in sheet:
            sheets.append(sheet)
        elif names_images(sheet, "video"):
            sheets.append(
                replace(sheet, roles={"at" if r == "video" else r: i for r, i in sheet.roles.items()})
            )
    return sheets


def names_images(sheet: Sheet, role: str) -> bool:
    return any(PurePosixPath(cell).suffix.lower() in IMAGE_SUFFIXES for cell in sheet[role][:1])


def counts_frames(sheet: Sheet, role: str) -> bool:
    return bool(re.search("frame|image|img", fold(sheet.header[sheet.roles[role]])))


def parse_column(sheet: Sheet, role: str, in_frames: bool, mark: str | None) -> tuple[Times, dict[int, str]]:
    """Frame numbers, or seconds from the unit in the header; and by row, what is wrong. "end" is infinite."""
    if in_frames:
        values, errors = parse_frames(sheet[role])
    else:
        match = re.fullmatch(_TIME_ROLES[role][0], fold(sheet.header[sheet.roles[role]]))
        unit = (match and match["unit"]) or "s"
        unit_s = next(seconds for pattern, seconds in UNITS_S.items() if re.fullmatch(pattern, unit))
        values, errors = parse_times(sheet[role], unit_s, mark)
    for row in [row for row in errors if role == "end" and sheet[role][row].lower() == "end"]:
        values[row] = math.inf
        del errors[row]
    return values, errors

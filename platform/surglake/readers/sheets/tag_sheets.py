"""Sheets of tool tags: `video,time`, and a column of 0 and 1 for each tool."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass, field
from typing import NamedTuple

from surglake.readers.folder import Entry, Folder
from surglake.readers.names import fold, tidy
from surglake.readers.sheets.label_columns import is_no_time, label_roles
from surglake.readers.sheets.row_choice import chosen_rows
from surglake.readers.sheets.sheet import SHEET_SUFFIXES, Sheet, may_have_header, read_sheets
from surglake.readers.sheets.time_columns import TimeColumns
from surglake_schemas.errors import SurglakeError
from surglake_schemas.settings.ingest import IngestSettings

_FLAGS = {
    **dict.fromkeys(("1", "1.0", "1,0", "true", "yes", "y", "x", "\N{CHECK MARK}", "wahr", "vrai"), True),
    **dict.fromkeys(("0", "0.0", "0,0", "false", "no", "n", "falsch", "faux"), False),
}
_UNKNOWN = frozenset(("", "?", "-", "na", "n/a", "nan", "null"))
_NOT_A_TOOL = re.compile(r"frames?(no|nr|num|number|id|idx|index)?|dataset|split|fold|round|unnamed0|author")
_NAMED_AS_TAGS = re.compile(r"(?<![a-z])(tag|tool|instrument)", re.IGNORECASE)


class TaggedFrame(NamedTuple):
    at: float
    """Seconds, or a frame number if the sheet is `in_frames`."""
    tools: dict[str, bool]
    place: str


@dataclass
class TagSheet:
    name: str
    in_frames: bool
    tools: list[str]
    frames: dict[str, list[TaggedFrame]] = field(default_factory=lambda: defaultdict(list))
    """By the video's name in the sheet, as are `problems`."""
    problems: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    warnings: list[str] = field(default_factory=list)


def split_off_tags(
    folder: Folder, candidates: Iterable[Entry], settings: IngestSettings, known_tools: Sequence[str]
) -> tuple[Folder, list[TagSheet]]:
    """The folder without the files that hold only tags, and the tags among `candidates`."""
    roles = {**label_roles(settings), "present": ("present",)}
    known, is_alone = {fold(tool) for tool in known_tools}, len(folder.entries) == 1

    def read(entry: Entry) -> tuple[list[TagSheet], bool]:
        is_meant = is_alone or bool(_NAMED_AS_TAGS.search(entry.path.stem))
        try:
            sheets = (
                read_sheets(entry, roles, _is_header) if may_have_header(entry, roles, _is_header) else []
            )
        except (SurglakeError, OSError):
            if is_meant:
                raise
            return [], False  # The folder's own reader says what is wrong with it, if it matters.
        tags = [
            found for s in sheets if (found := _tags(chosen_rows(s, settings.only_rows), known, is_meant))
        ]
        has_more = any(sheet.worksheet for sheet in sheets) and read_sheets(entry, roles, _is_other_header)
        return tags, bool(tags) and not has_more

    found = dict(folder.read_each(read, (entry for entry in candidates if entry.suffix in SHEET_SUFFIXES)))
    rest = [entry for entry in folder.entries if entry not in found or not found[entry][1]]
    return Folder(folder.root, rest), [sheet for sheets, _ in found.values() for sheet in sheets]


def _is_header(roles: Set[str]) -> bool:
    is_long = "tool" in roles and "present" in roles
    return (
        roles >= {"video", "at"} and roles.isdisjoint({"start", "phase"}) and (is_long or "tool" not in roles)
    )


def _is_other_header(roles: Set[str]) -> bool:
    return "phase" in roles or roles >= {"tool", "start"}


def _tags(sheet: Sheet, known: Set[str], is_meant: bool) -> TagSheet | None:
    columns = _tool_columns(sheet, known)
    # A list of cases with their times and some yes-or-no facts has one row for each.
    has_repeats = len(set(sheet["video"])) < len(sheet.lines)
    if not columns or not (is_meant or has_repeats or not known.isdisjoint(map(fold, columns))):
        return None
    times = TimeColumns(sheet)
    if times.names_images or times.timecode:
        raise SurglakeError(
            f"{sheet.name}: give each tag's time in seconds or as h:mm:ss, in a column `time`"
        )
    tags, empty_cells, empty_rows = TagSheet(sheet.name, times.in_frames, list(columns)), 0, 0
    origins = next(
        (c for title, c in zip(sheet.header, sheet.columns, strict=True) if fold(title) == "origin"), None
    )
    rows_by_video = defaultdict(list)
    for row, video in enumerate(sheet["video"]):
        cells = {tool: column[row].lower() for tool, column in columns.items()}
        said = {tool: _FLAGS[cell] for tool, cell in cells.items() if cell in _FLAGS}
        wrong = [
            f"{c!r} under {t} is neither 0 nor 1"
            for t, c in cells.items()
            if t not in said and c not in _UNKNOWN
        ]
        if wrong or (said and row in times.errors):
            tags.problems[video].append(f"{sheet.where(row)}: {[*wrong, times.errors.get(row)][0]}")
        elif not said or (origins and origins[row].lower() == "model"):
            empty_rows += 1
        else:
            tags.frames[video].append(TaggedFrame(float(times.starts[row]), said, sheet.where(row)))
            rows_by_video[video].append(row)
            empty_cells += 0 if "present" in sheet else list(cells.values()).count("")
    for video, rows in rows_by_video.items():
        tags.problems[video] += times.mixed_notation(rows)
    if empty_cells and all(all(f.tools.values()) for frames in tags.frames.values() for f in frames):
        raise SurglakeError(
            f"{sheet.name} has empty cells and no 0, so such a cell may mean that a tool is absent or that "
            "nobody looked: write 0 where it is absent, and ? where it is not known"
        )
    if empty_cells:
        tags.warnings.append(
            f"{sheet.name}: {empty_cells} empty cells say nothing. Write 0 if a tool is absent"
        )
    if empty_rows:
        tags.warnings.append(f"{sheet.name}: {empty_rows} rows were left out, since no person filled them in")
    return tags


def _tool_columns(sheet: Sheet, known: Set[str]) -> dict[str, list[str]]:
    """The lake's own table has a row for each frame and tool instead."""
    if "present" in sheet and "tool" in sheet:
        pairs = list(zip(map(tidy, sheet["tool"]), sheet["present"], strict=True))
        tools = dict.fromkeys(name for name, _ in pairs if name)
        return {tool: [cell if name == tool else "" for name, cell in pairs] for tool in tools}
    columns: dict[str, list[str]] = {}
    for position in sheet.unused:
        title, cells = tidy(sheet.header[position]), sheet.columns[position]
        filled = [cell.lower() for cell in cells if cell.lower() not in _UNKNOWN]
        has_flags = 2 * sum(cell in _FLAGS for cell in filled) > len(filled)
        if fold(title) in known or (
            has_flags and not is_no_time(title) and not _NOT_A_TOOL.fullmatch(fold(title))
        ):
            if fold(title) in map(fold, columns):
                raise SurglakeError(f"{sheet.name}: two columns are named {title!r}")
            columns[title] = cells
    return columns

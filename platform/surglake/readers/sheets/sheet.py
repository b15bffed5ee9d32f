"""Tables as people save them: any separator, text encoding or workbook, with a title above the header."""

import csv
import datetime
import io
import re
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice

from charset_normalizer import from_bytes
from python_calamine import CalamineError, CalamineWorkbook

from surglake.readers.folder import Entry, Folder
from surglake.readers.names import fold
from surglake_schemas.errors import SurglakeError

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
SHEET_SUFFIXES = (".csv", ".tsv", ".txt", *WORKBOOK_SUFFIXES)
SHEET_SUFFIX = f"(?:{'|'.join(map(re.escape, SHEET_SUFFIXES))})"
MAX_TEXT_BYTES = 256 << 20
_MAX_CELLS = 50_000_000
_HEADER_WITHIN_ROWS = 30
_HEAD_BYTES = 16384
_NAMING_ROLES = ("video", "id", "patient", "phase")
_WHOLE_NUMBER = re.compile(r"\d{1,15}\.0|\d(\.\d)?E\+0\d")

Roles = Mapping[str, Sequence[str]]
"""For each thing a column can mean: patterns for its folded name, the best first. A column has one role."""
Rows = dict[int, tuple[str, ...]]
"""By line number. Unlike lists, tuples of text cost the garbage collector nothing."""


@dataclass(frozen=True)
class Sheet:
    name: str
    """The file, and the worksheet if there are several."""
    worksheet: str
    header: list[str]
    roles: dict[str, int]
    columns: list[list[str]]
    lines: list[int]
    problems: dict[int, str] = field(default_factory=dict)
    """By row: what was found wrong while the table was brought into this form."""

    def __contains__(self, role: str) -> bool:
        return role in self.roles

    def __getitem__(self, role: str) -> list[str]:
        """Empty cells if no column has this role."""
        return self.columns[self.roles[role]] if role in self else self._empty_column

    @cached_property
    def _empty_column(self) -> list[str]:
        return [""] * len(self.lines)

    @cached_property
    def unused(self) -> list[int]:
        """The positions of the columns that have no role."""
        return sorted(set(range(len(self.header))) - set(self.roles.values()))

    def title(self, role: str) -> str:
        return self.header[self.roles[role]]

    def with_cells(self, role: str, cells: list[str]) -> "Sheet":
        return replace(
            self, columns=[cells if n == self.roles[role] else c for n, c in enumerate(self.columns)]
        )

    def with_rows(self, rows: Sequence[int]) -> "Sheet":
        return replace(
            self,
            columns=[[cells[row] for row in rows] for cells in self.columns],
            lines=[self.lines[row] for row in rows],
            problems={new: self.problems[old] for new, old in enumerate(rows) if old in self.problems},
        )

    def where(self, row: int) -> str:
        return f"{self.name} line {self.lines[row]}"


def filled_down(cells: Iterable[str]) -> list[str]:
    """An empty cell repeats the one above."""
    filled = list(cells)
    for row in range(1, len(filled)):
        filled[row] = filled[row] or filled[row - 1]
    return filled


def read_text(entry: Entry) -> str:
    content, encodings = _read(entry), ["utf_8", "utf_16", "cp1252"]
    # Any UTF-8 is also Windows-1252, and the detector may find that more like a language.
    with suppress(UnicodeDecodeError):
        if b"\0" not in content:
            return content.decode("utf-8-sig")
    return str(from_bytes(content, cp_isolation=encodings, threshold=1.0).best() or "")


def read_sheets(entry: Entry, roles: Roles, is_header: Callable[[Set[str]], bool]) -> list[Sheet]:
    """The file's tables whose header has the roles that `is_header` wants."""
    try:
        if entry.suffix in WORKBOOK_SUFFIXES:
            tables = _worksheets(entry)
        else:
            tables = {"": _delimited(read_text(entry), roles, is_header)}
        sheets = []
        for title, rows in tables.items():
            name = f"{entry.path} [{title}]" if len(tables) > 1 else str(entry.path)
            position = _best_header(islice(rows.values(), _HEADER_WITHIN_ROWS), roles, is_header)[1]
            if position is not None:
                sheets.append(
                    _sheet(
                        name,
                        title if len(tables) > 1 else "",
                        dict(islice(rows.items(), position, None)),
                        roles,
                    )
                )
        return sheets
    except (CalamineError, csv.Error) as error:
        raise SurglakeError(f"{entry.path} cannot be read: {error}") from error


def may_have_header(entry: Entry, roles: Roles, is_header: Callable[[Set[str]], bool]) -> bool:
    """Far cheaper than `read_sheets`: it looks at the first lines of a text file, and into no workbook."""
    if entry.suffix in WORKBOOK_SUFFIXES:
        return True
    with entry.file.location.open() as file:
        head = file.read(_HEAD_BYTES).replace(b"\0", b"").decode(errors="ignore")
    lines = [line for line in head.splitlines() if line.strip(",;\t| ")][:_HEADER_WITHIN_ROWS]
    titles = (line for line in lines if not re.search(r"(^|[,;\t|])[\d.: ]+([,;\t|]|$)", line))
    return any(is_header(_assign(re.split(r"[,;\t|]", line), roles).keys()) for line in titles)


def timed_worksheets(entry: Entry) -> list[str]:
    """The titles of a workbook's sheets in which most rows hold both a name and a time or number."""

    def is_timed(row: Sequence[str]) -> bool:
        return {bool(re.fullmatch(r"\d[\d:.,]*", cell)) for cell in row if cell} == {True, False}

    tables = _worksheets(entry) if entry.suffix in WORKBOOK_SUFFIXES else {}
    return [title for title, rows in tables.items() if 2 * sum(map(is_timed, rows.values())) > len(rows)]


def require_sheet(entry: Entry, roles: Roles, *needed: str) -> Sheet:
    sheets = read_sheets(entry, roles, lambda found: found >= set(needed))
    if not sheets:
        names = [roles[role][0] if roles[role][0].isalpha() else role for role in needed]
        raise SurglakeError(f"{entry.path} needs a header with the columns {', '.join(names)}")
    return sheets[0]


def root_sheet(folder: Folder, stem: str, roles: Roles, *needed: str) -> Sheet | None:
    """The table of this name in the source's root, in whatever format it was saved."""
    entries = [entry for entry, _ in folder.matching(stem + SHEET_SUFFIX) if len(entry.path.parts) == 1]
    if len(entries) > 1:
        raise SurglakeError(f"Keep only one of {' and '.join(str(entry.path) for entry in entries)}")
    return require_sheet(entries[0], roles, *needed) if entries else None


def _read(entry: Entry) -> bytes:
    if entry.file.size > MAX_TEXT_BYTES:
        raise SurglakeError(f"{entry.path} is over the limit of {MAX_TEXT_BYTES >> 20} MB: split it by video")
    return entry.file.location.read_bytes()


def _assign(header: Sequence[str], roles: Roles) -> dict[str, int]:
    keys = [fold(cell[:80]) for cell in header]
    found: dict[str, int] = {}
    for role, patterns in roles.items():
        hits = (i for pattern in patterns for i, key in enumerate(keys) if re.fullmatch(pattern, key))
        if (position := next((i for i in hits if i not in found.values()), None)) is not None:
            found[role] = position
    return found


def _best_header(
    rows: Iterable[Sequence[str]], roles: Roles, is_header: Callable[[Set[str]], bool]
) -> tuple[tuple[int, int], int | None]:
    best: tuple[tuple[int, int], int | None] = (0, 0), None
    for position, row in enumerate(rows):
        found = _assign(row, roles)
        score = len(found), sum(map(bool, row))
        if is_header(found.keys()) and score > best[0]:
            best = score, position
    return best


def _delimited(text: str, roles: Roles, is_header: Callable[[Set[str]], bool]) -> Rows:
    head = [line[:10_000] for line in islice(io.StringIO(text[:100_000], newline=None), _HEADER_WITHIN_ROWS)]

    def score(separator: str) -> tuple[int, int]:
        rows = (next(csv.reader([line], delimiter=separator, skipinitialspace=True), []) for line in head)
        return _best_header(rows, roles, is_header)[0]

    separator = max(",;\t|", key=score)
    if not any(score(separator)) and not any(score(separator := " ")):
        return {}
    reader = csv.reader(
        io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True, strict=True
    )
    rows = {}
    try:
        for row in reader:
            if "".join(row).strip():
                rows[reader.line_num] = tuple(row)
    except csv.Error as error:
        raise csv.Error(f"{error} after line {max(rows, default=0)}; check its quotation marks") from error
    return rows


def _worksheets(entry: Entry) -> dict[str, Rows]:
    workbook = CalamineWorkbook.from_filelike(io.BytesIO(_read(entry)))
    tables = {}
    for title in workbook.sheet_names:
        worksheet = workbook.get_sheet_by_name(title, load_merged_cells=entry.suffix != ".ods")
        rows = [[_as_text(cell) for cell in row] for row in worksheet.to_python(skip_empty_area=False)]
        for (top, left), (bottom, _) in worksheet.merged_cell_ranges or ():
            for row in rows[top + 1 : bottom + 1]:
                row[left : left + 1] = rows[top][left : left + 1]
        tables[title] = {line: tuple(row) for line, row in enumerate(rows, 1) if "".join(row).strip()}
    return {title: rows for title, rows in tables.items() if rows}


def _as_text(cell: object) -> str:
    if isinstance(cell, datetime.timedelta):
        minutes, seconds = divmod(cell.total_seconds(), 60)
        return f"{minutes:.0f}:{seconds:09.6f}"
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def _as_name(cell: str) -> str:
    """Spreadsheets turn the id 7 into 7.0, and our own exports put an apostrophe before =, +, - and @."""
    return f"{float(cell):.0f}" if _WHOLE_NUMBER.fullmatch(cell) else re.sub(r"^'(?=[=+@-])", "", cell)


def _sheet(name: str, worksheet: str, rows: Rows, roles: Roles) -> Sheet:
    header_line, header = next(iter(rows.items()))
    found, width = _assign(header, roles), len(header)
    for position in found.values():
        if sum(fold(cell) == fold(header[position]) for cell in header) > 1:
            raise SurglakeError(f"{name} line {header_line}: two columns are named {header[position]!r}")
    body = {line: row for line, row in rows.items() if row != header}  # Joined files repeat it.
    if body and fold(body[max(body)][0]) in ("total", "totals", "sum"):
        body.popitem()
    if len(body) * width > _MAX_CELLS:
        raise SurglakeError(f"{name} is over the limit of {_MAX_CELLS:,} cells: split it by video")
    for line in [line for line, row in body.items() if len(row) != width]:
        if "".join(body[line][width:]).strip():
            raise SurglakeError(
                f"{name} line {line} has more cells than the header: "
                "put quotes around a value that holds the separator"
            )
        body[line] += ("",) * (width - len(body[line]))
    columns = [[row[position].strip() for row in body.values()] for position in range(width)]
    for position in (found[role] for role in _NAMING_ROLES if role in found):
        meant = {cell: _as_name(cell) for cell in set(columns[position])}
        columns[position] = [meant[cell] for cell in columns[position]]
    return Sheet(name, worksheet, [cell.strip() for cell in header], found, columns, list(body))

"""Which rows of a label table count, and whose they are."""

import re
from collections.abc import Mapping
from dataclasses import replace
from itertools import accumulate, pairwise

from surglake.readers.collection import Collection
from surglake.readers.names import fold, without_video_suffix
from surglake.readers.sheets.label_columns import names_images
from surglake.readers.sheets.sheet import Sheet, filled_down
from surglake_schemas.errors import SurglakeError

_DITTO_MARKS = frozenset(('"', "''", '-"-', "\u201d", "\u3003", "ditto", "dito", "idem"))
_MODEL_NAME = r".+@(\d+|live)"
_MADE_BY_MODEL = {"origin": "model", "source": f"model|model_labels|{_MODEL_NAME}", "model": _MODEL_NAME}
"""By column of the lake's tables and views: the values that mark a model's rows."""


def chosen_rows(sheet: Sheet, only_rows: Mapping[str, str]) -> Sheet:
    """With its video's name in each row, and without the rows that `only_rows` rules out."""
    names = sheet["video"]
    if not _DITTO_MARKS.isdisjoint(names):
        names = list(accumulate(names, _without_ditto))
        sheet = sheet.with_cells("video", names)
    # Where other rows repeat their video's name, an empty cell is an oversight.
    if "video" in sheet and "" in names and not any(a and a == b for a, b in pairwise(names)):
        sheet = sheet.with_cells("video", filled_down(names))
    for title, wanted in only_rows.items():
        for position in (p for p, name in enumerate(sheet.header) if fold(name) == fold(title)):
            cells = filled_down(sheet.columns[position])
            kept = {cell for cell in set(cells) if fold(cell) == fold(wanted)}
            if not kept:
                raise SurglakeError(f"{sheet.name} has no row with {wanted!r} under {title}: check only_rows")
            sheet = sheet.with_rows([row for row, cell in enumerate(cells) if cell in kept])
    return sheet


def _without_ditto(above: str, name: str) -> str:
    return above if name in _DITTO_MARKS else name


def with_video_column(sheet: Sheet, collection: Collection) -> Sheet:
    """For a table whose name is no video's: a column under any header may name the videos."""
    if "video" in sheet or not collection.has_media or names_images(sheet, "at"):
        return sheet
    for position in sheet.unused:
        names = {cell for cell in sheet.columns[position] if cell}
        shapes = {_shape(name) for name in names}
        found = [recording for name in names if (recording := collection.find(name))]
        if shapes == {"0"}:  # Row numbers and grades also find `case1` and `case2`.
            is_videos = len(found) == len(names) > 1 and 2 * len(names) <= len(sheet.lines)
        else:
            alike = shapes == {_shape(next(iter(collection.recordings)))}
            is_videos = alike or 2 * len(found) >= len(names) > 0
        if is_videos:
            said = f"{sheet.name}: the column {sheet.header[position]!r} was read as the name of the video"
            advice = ". Add the videos that are missing, or remove their rows"
            collection.warnings.append(said if len(found) == len(names) else said + advice)
            return replace(sheet, roles={**sheet.roles, "video": position})
    return sheet


def _shape(name: str) -> str:
    return re.sub(r"\d+", "0", fold(without_video_suffix(name)))


def without_model_rows(sheet: Sheet) -> tuple[Sheet, int]:
    """And how many there were. What `predict` writes, or a query of the lake gives, is not the truth."""
    titles = [fold(title) for title in sheet.header]
    if titles[:3] == ["times", "phase", "confidence"] or {"videoid", "times", "confidence"} <= set(titles):
        return sheet.with_rows([]), len(sheet.lines)
    made: set[int] = set()
    for title, cells in zip(titles, sheet.columns, strict=True):
        if pattern := _MADE_BY_MODEL.get(title):
            marks = {cell for cell in set(cells) if re.fullmatch(pattern, cell, re.IGNORECASE)}
            made |= {row for row, cell in enumerate(cells) if cell in marks}
    if not made:
        return sheet, 0
    kept = [row for row in range(len(sheet.lines)) if row not in made]
    if "end" in sheet or "duration" in sheet:
        return sheet.with_rows(kept), len(made)
    # A model's start still ends the phase before it, so its row stays, and names nothing.
    kind, videos = "phase" if "phase" in sheet else "tool", filled_down(sheet["video"])
    labelled = {videos[row] for row in kept}
    sheet = sheet.with_cells(kind, ["" if row in made else cell for row, cell in enumerate(sheet[kind])])
    return sheet.with_rows([row for row, video in enumerate(videos) if video in labelled]), len(made)

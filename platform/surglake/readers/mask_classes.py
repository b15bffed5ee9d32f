"""What the values in mask files mean: `classes.csv`, or else instrument against background."""

import re

from surglake.masks import IGNORE
from surglake.readers.folder import Folder
from surglake.readers.names import fold, tidy
from surglake.readers.records import MaskClasses
from surglake.readers.sheets.sheet import root_sheet
from surglake_schemas.errors import SurglakeError

_ROLES = {
    "id": ("(class)?id|value|index", "colou?r"),
    "name": ("(class)?name|class|label",),
    "kind": ("kind|type|category",),
}
ANATOMY, INSTRUMENT = ("anatomy", "anatomical", "tissue"), ("instrument", "instruments", "tool", "tools")
_BINARY = MaskClasses(["Background", "Instrument"], {0: 0, 1: 1, 255: 1}, [], [1])


def read_class_kinds(folder: Folder) -> dict[str, str]:
    """By name, for masks that name their own classes."""
    sheet = root_sheet(folder, "classes", _ROLES, "name")
    rows = zip(sheet["name"], sheet["kind"], strict=True) if sheet else ()
    return {tidy(name): fold(kind) for name, kind in rows if name}


def read_mask_classes(folder: Folder) -> MaskClasses:
    sheet = root_sheet(folder, "classes", _ROLES, "id", "name")
    if sheet is None:
        return _BINARY
    by_colour = any(cell.startswith("#") for cell in sheet["id"])
    rows: dict[int, int] = {}
    for row, cell in enumerate(sheet["id"]):
        match = re.fullmatch("#([0-9a-fA-F]{6})" if by_colour else r"(\d{1,5})(\.0)?", cell)
        if not match or not sheet["name"][row]:
            raise SurglakeError(f"{sheet.where(row)}: a class needs a name, and an id such as 3 or #00ff00")
        if rows.setdefault(int(match[1], 16 if by_colour else 10), row) != row:
            raise SurglakeError(f"{sheet.where(row)}: the id {cell} is given twice")
    kinds: dict[str, str] = {}
    for row in rows.values() if by_colour else map(rows.__getitem__, sorted(rows)):
        kinds[tidy(sheet["name"][row])] = fold(sheet["kind"][row])
    names = [name for name, kind in kinds.items() if kind != "ignore"]
    if not 0 < len(names) <= IGNORE:
        raise SurglakeError(f"{sheet.name} lists {len(names)} classes; a mask holds 1 to {IGNORE}")
    class_ids = {name: class_id for class_id, name in enumerate(names)}
    ids = {value: class_ids.get(tidy(sheet["name"][row]), IGNORE) for value, row in rows.items()}
    return MaskClasses(
        names,
        ids if by_colour else {IGNORE: IGNORE, **ids},
        [class_ids[name] for name in names if kinds[name] in ANATOMY],
        [class_ids[name] for name in names if kinds[name] in INSTRUMENT],
        by_colour,
    )

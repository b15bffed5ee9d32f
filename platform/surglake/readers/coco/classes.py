"""The classes of COCO files. They meet by name, because each export numbers them anew."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from natsort import natsorted

from surglake.masks import IGNORE
from surglake.readers.coco.document import Category
from surglake.readers.folder import Folder
from surglake.readers.mask_classes import ANATOMY, INSTRUMENT, read_class_kinds
from surglake.readers.names import fold, tidy
from surglake.readers.records import MaskClasses
from surglake_schemas.errors import SurglakeError

_BACKGROUND = "Background"


@dataclass(frozen=True)
class Palette:
    classes: MaskClasses
    paints: dict[str, tuple[int, str]]
    """By a category's name as its file spells it: its layer, and its class."""


def palette_of(
    folder: Folder,
    categories: Iterable[Category],
    published: Mapping[str, str],
    stacked: Sequence[str] = (),
    spelling: str = "$^",
) -> Palette:
    """A class's kind comes from `classes.csv`, `published`, its supercategory, or else its name.

    `stacked` classes lie under the others, lowest first. What `spelling` matches is no part of a name.
    """
    found = natsorted(categories, key=lambda category: (fold(category.name), category.name))
    meant = {category.name: tidy(re.sub(spelling, "", category.name)) for category in found}
    names, kinds = {fold(_BACKGROUND): _BACKGROUND}, {}
    for name, kind in (*published.items(), *read_class_kinds(folder).items()):
        kinds[names.setdefault(fold(name), name)] = kind
    for category in found:
        name = names.setdefault(fold(meant[category.name]), meant[category.name])
        words = (fold(category.supercategory or ""), fold(name))
        kinds[name] = kinds.get(name) or next((w for w in words if w in (*ANATOMY, *INSTRUMENT)), "")
    kept = [name for name in names.values() if name == _BACKGROUND or kinds[name] != "ignore"]
    if len(kept) > IGNORE:
        raise SurglakeError(f"The COCO files name {len(kept)} classes; a mask holds up to {IGNORE}")

    def layer(name: str) -> int:
        below = [_BACKGROUND, *stacked]
        return below.index(name) if name in below else len(below) + (kinds[name] in INSTRUMENT)

    return Palette(
        MaskClasses(
            kept,
            {class_id: class_id for class_id in (*range(len(kept)), IGNORE)},
            [class_id for class_id, name in enumerate(kept) if kinds.get(name) in ANATOMY],
            [class_id for class_id, name in enumerate(kept) if kinds.get(name) in INSTRUMENT],
        ),
        {given: (layer(names[fold(name)]), names[fold(name)]) for given, name in meant.items()},
    )

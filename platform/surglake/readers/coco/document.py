"""What a COCO file holds, and how to know one."""

import re
from collections import Counter
from typing import Annotated, Self

from pydantic import BaseModel, Field, FiniteFloat, PositiveInt, ValidationError, model_validator

from surglake.readers.folder import IMAGE_SUFFIXES, Entry, Folder
from surglake.readers.sheets.sheet import read_text
from surglake.video.pictures import MAX_PIXELS
from surglake_schemas.errors import SurglakeError

_HEAD_BYTES = 65536
_OPENING = re.compile(rb'^[^\[{]*\{.*?"(images|annotations)"\s*:\s*\[\s*\{', re.DOTALL)
_KEYS = re.compile(rb'"(file_name|category_id|segmentation)"\s*:')


class Image(BaseModel):
    id: int | str
    file_name: str = Field(pattern=r"\w[^/\\]*$")
    width: PositiveInt
    height: PositiveInt


class Category(BaseModel):
    id: int | str
    name: str = Field(pattern=r"\w")
    supercategory: str | None = None


class RunLengths(BaseModel):
    size: tuple[int, int]
    counts: str | list[int]


class Instance(BaseModel):
    image_id: int | str
    category_id: int | str
    segmentation: RunLengths | list[list[FiniteFloat]] | list[FiniteFloat] | None = None
    bbox: Annotated[list[FiniteFloat], Field(max_length=4)] | None = None
    score: float | None = None

    @property
    def polygons(self) -> list[list[float]]:
        """Those that have an inside. Some tools write a single one without the outer list."""
        given = self.segmentation if isinstance(self.segmentation, list) else []
        nested = [polygon for polygon in given if isinstance(polygon, list)]
        flat = [number for number in given if not isinstance(number, list)]
        return [polygon for polygon in nested or [flat] if len(polygon) >= 6]


class Document(BaseModel):
    images: list[Image]
    annotations: list[Instance] = []
    categories: list[Category]

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for kind, ids in (
            ("image", [i.id for i in self.images]),
            ("category", [c.id for c in self.categories]),
        ):
            if twice := [key for key, count in Counter(ids).items() if count > 1]:
                raise ValueError(f"the {kind} id {twice[0]!r} is given twice")
            if unknown := {getattr(instance, f"{kind}_id") for instance in self.annotations} - set(ids):
                raise ValueError(
                    f"an annotation has the {kind}_id {min(unknown, key=str)!r}, which is not listed"
                )
        sizes = {image.id: (image.height, image.width) for image in self.images}
        if any(height * width > MAX_PIXELS for height, width in sizes.values()):
            raise ValueError(f"an image has more than the limit of {MAX_PIXELS} pixels")
        for number, instance in enumerate(self.annotations):
            shape = instance.segmentation
            if isinstance(shape, RunLengths) and shape.size != sizes[instance.image_id]:
                raise ValueError(f"annotation {number} has another size than its image's [height, width]")
            if any(len(polygon) % 2 for polygon in instance.polygons):
                raise ValueError(f"annotation {number} has a polygon with an odd count of numbers")
        return self


def find_documents(folder: Folder) -> list[Entry]:
    """By their first bytes. A file that is named after an image is another tool's, and there may be many."""
    images = {entry.path.with_suffix("") for entry in folder.entries if entry.suffix in IMAGE_SUFFIXES}
    likely = (e for e in folder.entries if e.suffix == ".json" and e.path.with_suffix("") not in images)
    return [
        e for e, head in folder.read_each(head_of, likely) if _OPENING.search(head) and _KEYS.search(head)
    ]


def head_of(entry: Entry) -> bytes:
    try:
        with entry.file.location.open() as file:
            head: bytes = file.read(_HEAD_BYTES)
    except OSError:
        return b""  # Someone else's file must not stop the run.
    return head.replace(b"\0", b"")


def read_document(entry: Entry) -> Document:
    try:
        return Document.model_validate_json(read_text(entry))
    except ValidationError as error:
        first = error.errors()[0]
        place = " ".join([str(entry.path), *map(str, first["loc"][:3])])
        raise SurglakeError(f"{place}: {first['msg'].removeprefix('Value error, ')}") from error

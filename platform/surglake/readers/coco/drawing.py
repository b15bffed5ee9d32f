"""A mask that is given as shapes, and how it is painted."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pycocotools.mask import frPyObjects, merge

from surglake.masks import IGNORE
from surglake.storage import File, Location
from surglake_schemas.errors import SurglakeError

_MAX_OUTLINE_PX = 1_000_000
"""pycocotools takes about 100 bytes for each pixel along a polygon's edge."""
_CODED_RUN = re.compile("[P-o]{0,6}[0-O]")


class Shape(NamedTuple):
    layer: int
    """Higher ones are painted later. Within a layer, a small shape lies on top of a large one."""
    class_name: str
    polygons: Sequence[Sequence[float]] = ()
    counts: str | Sequence[int] | None = None
    """Its run lengths, if it has no polygons."""


@dataclass(frozen=True)
class Drawing(File):
    """Stands where a mask file would. Its location is the image's name, below the file that holds it."""

    width: int
    height: int
    data: bytes = field(repr=False)
    """Its name, size and shapes. As bytes they are compact, and are hashed like a file's."""

    @classmethod
    def of(cls, holder: File, name: str, width: int, height: int, shapes: Sequence[Shape]) -> "Drawing":
        data = json.dumps([name, width, height, shapes], separators=(",", ":")).encode()
        return cls(holder.location / name, len(data), holder.mtime_ns, width, height, data)

    def paint(self, classes: Sequence[str]) -> NDArray[np.uint8]:
        """What no shape covers is class 0. A shape that is of none of the `classes` is ignored pixels."""
        class_ids = {name: class_id for class_id, name in enumerate(classes)}
        shapes = [Shape(*values) for values in json.loads(self.data)[-1]]
        ends = [np.cumsum(self._runs(shape)) for shape in shapes]
        stretches = [edges[: len(edges) // 2 * 2].reshape(-1, 2) for edges in ends]
        columns = np.zeros(self.width * self.height, np.uint8)
        for n in sorted(range(len(shapes)), key=lambda n: (shapes[n].layer, -np.diff(stretches[n]).sum())):
            class_id = class_ids.get(shapes[n].class_name, IGNORE)
            for start, end in stretches[n].tolist():
                columns[start:end] = class_id
        return np.ascontiguousarray(columns.reshape(self.width, self.height).T)

    def _runs(self, shape: Shape) -> Sequence[int]:
        """Down each column in turn, outside the shape first. pycocotools' decoder would check too little."""
        counts, what = shape.counts, f"{self.location.name}: a shape of {shape.class_name!r}"
        if counts is None:
            if not all(_is_bounded(polygon) for polygon in shape.polygons):
                raise SurglakeError(f"{what} reaches beyond the limit of {_MAX_OUTLINE_PX:,} pixels")
            counts = merge(frPyObjects(shape.polygons, self.height, self.width))["counts"].decode()
        runs = _decoded(counts) if isinstance(counts, str) else counts
        if sum(runs) != self.width * self.height or min(runs) < 0:
            raise SurglakeError(
                f"{what} has run lengths that do not fill {self.width} x {self.height} pixels"
            )
        return runs


def source_of(image: File) -> Location | Drawing:
    """What a worker needs to read it."""
    return image if isinstance(image, Drawing) else image.location


def _is_bounded(polygon: Sequence[float]) -> bool:
    path = np.reshape([0, 0, *polygon, *polygon[:2]], (-1, 2))
    return bool(np.abs(np.diff(path, axis=0)).max(axis=1).sum() <= _MAX_OUTLINE_PX)


def _decoded(text: str) -> list[int]:
    """Each character holds five bits of a signed number, lowest first. Empty if the text is no such code."""
    codes = _CODED_RUN.findall(text)
    if sum(map(len, codes)) != len(text):
        return []
    runs: list[int] = []
    for code in codes:
        bits = 5 * len(code)
        value = sum(((ord(letter) - 48) & 31) << (5 * place) for place, letter in enumerate(code))
        value -= (value >> (bits - 1)) << bits
        # From the fourth on, a number is the change from the last run on the same side of the edge.
        runs.append(value + runs[-2] if len(runs) > 2 else value)
    return runs

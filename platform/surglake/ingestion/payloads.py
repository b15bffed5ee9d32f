"""Reading still images, masks and feature arrays."""

import io
import math
import threading
from contextlib import AbstractContextManager
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from surglake.masks import encode_mask
from surglake.readers.coco.drawing import Drawing
from surglake.readers.records import MaskClasses
from surglake.storage import Location
from surglake.video.images import open_image, upright_rgb
from surglake.video.pictures import Rgb
from surglake_schemas.errors import SurglakeError

_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP")
_PARSING = threading.Lock()
"""NumPy reads a header with `ast`, which in some releases of Python fails if two threads use it."""


def _opened(source: Location) -> AbstractContextManager[Image.Image]:
    return open_image(source.read_bytes(), source.name, _FORMATS)


def image_size(source: Location | Drawing) -> tuple[int, int]:
    """(width, height) as shown."""
    if isinstance(source, Drawing):
        return source.width, source.height
    with _opened(source) as image:
        is_turned = image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
        return (image.height, image.width) if is_turned else image.size


def read_image(source: Location | Drawing) -> Rgb:
    assert isinstance(source, Location), "Only a mask can be drawn"
    with _opened(source) as image:
        return upright_rgb(image)


def read_mask_png(source: Location | Drawing, classes: MaskClasses) -> bytes:
    """The mask as uint8 class ids, at its own resolution."""
    if isinstance(source, Drawing):
        return encode_mask(source.paint(classes.names))
    with _opened(source) as image:
        if classes.by_colour:
            values = np.asarray(image.convert("RGB")).astype(np.int32) @ np.array(
                [1 << 16, 1 << 8, 1], np.int32
            )
        else:
            values = np.asarray(image.convert("L") if image.mode in ("1", "LA") else image)
    if values.ndim == 3:
        if (values[..., 1:3] != values[..., :1]).any():
            raise SurglakeError(
                f"{source.name} is in colour: give each class's colour as its id in classes.csv"
            )
        values = values[..., 0]
    lookup = np.full(max(*classes.ids, 255) + 2, -1, np.int16)
    lookup[list(classes.ids)] = list(classes.ids.values())
    ids = lookup.take(values if values.dtype.kind in "iu" else values.astype(np.int32), mode="clip")
    if ids.min() < 0:
        value = int(values.flat[ids.argmin()])
        shown = f"colour #{value:06x}" if classes.by_colour else f"value {value}"
        raise SurglakeError(
            f"{source.name} holds the {shown}, which is no class: list the classes in classes.csv"
        )
    return encode_mask(ids.astype(np.uint8))


@dataclass(frozen=True)
class FeatureArray:
    source: Location
    rows: int
    width: int
    fps: float
    is_width_first: bool


def feature_shape(source: Location) -> tuple[int, int]:
    """As stored, from the header alone."""
    with source.open() as file:
        header = io.BytesIO(file.read(16384))
        size = file.size()
    try:
        major, _ = np.lib.format.read_magic(header)
        read_header = (
            np.lib.format.read_array_header_1_0 if major == 1 else np.lib.format.read_array_header_2_0
        )
        with _PARSING:
            shape, _, dtype = read_header(header)
    except ValueError as error:
        raise SurglakeError(f"{source.name} is not a NumPy array: {error}") from error
    if len(shape) < 2 or math.prod(shape[2:]) != 1 or 0 in shape or dtype.kind not in "fiub":
        raise SurglakeError(
            f"{source.name} holds {dtype} of shape {shape}, not numbers of shape (time, width)"
        )
    if size < header.tell() + math.prod(shape) * dtype.itemsize:
        raise SurglakeError(f"{source.name} is cut off")
    return shape[0], shape[1]


def read_features(array: FeatureArray) -> NDArray[np.float32]:
    file = io.BytesIO(array.source.read_bytes())
    with _PARSING:
        stored = np.load(file, allow_pickle=False)
    matrix = stored.reshape(len(stored), -1)
    features = np.asarray(matrix.T if array.is_width_first else matrix, np.float32)
    if not (finite := np.isfinite(features).all(axis=1)).all():
        raise SurglakeError(f"{array.source.name} has NaN or infinity in row {finite.argmin()}")
    return features

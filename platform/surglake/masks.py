"""Masks: a class id for each pixel, stored as PNG."""

from io import BytesIO

import numpy as np
from PIL import Image

IGNORE = 255
"""Pixels with this id make no node and no edge, and count in no loss or score."""


def encode_mask(mask: np.ndarray) -> bytes:
    png = BytesIO()
    Image.fromarray(mask).save(png, "PNG", compress_level=3)
    return png.getvalue()


def decode_mask(png: bytes) -> np.ndarray:
    return np.asarray(Image.open(BytesIO(png)))

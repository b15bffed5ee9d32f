"""Frames and masks as a page shows them."""

import io
from collections.abc import Mapping

import numpy as np
from PIL import Image, ImageColor

from surglake.masks import IGNORE
from surglake.reporting.palette import phase_colour

_SMALL_PX = 240
_ANCHOR_GRID_PX = 96
_MASK_PALETTE = [channel for index in range(256) for channel in ImageColor.getrgb(phase_colour(index))]


def small_jpeg(jpeg: bytes, side_px: int = _SMALL_PX) -> bytes:
    image, out = Image.open(io.BytesIO(jpeg)), io.BytesIO()
    image.thumbnail((side_px, side_px))
    image.save(out, "JPEG", quality=80)
    return out.getvalue()


def coloured_mask(png: bytes) -> bytes:
    """Each class in the palette's colour for its id; ignored pixels are transparent."""
    image, out = Image.open(io.BytesIO(png)), io.BytesIO()
    image.putpalette(_MASK_PALETTE)
    image.save(out, "PNG", transparency=IGNORE, compress_level=1)
    return out.getvalue()


def anchors(png: bytes, centroids: Mapping[int, tuple[float, float]]) -> list[tuple[float, float]]:
    """Where to draw each class's node: well inside it, as (x, y) fractions. A ring's centroid is not."""
    from scipy.ndimage import distance_transform_edt

    image = Image.open(io.BytesIO(png))
    image.thumbnail((_ANCHOR_GRID_PX, _ANCHOR_GRID_PX), Image.Resampling.NEAREST, reducing_gap=None)
    ys, xs = np.indices((image.height, image.width)) + 0.5
    places = []
    for class_id, (x, y) in centroids.items():
        depth = distance_transform_edt(np.pad(np.asarray(image) == class_id, 1))[1:-1, 1:-1]
        # The pull keeps a node from jumping between equally deep places from one frame to the next.
        pull = np.hypot(xs - x * image.width, ys - y * image.height) + xs / 4
        best = np.argmax(np.where(depth > 0, depth - pull / 4, -np.inf))
        places.append((xs.flat[best] / image.width, ys.flat[best] / image.height) if depth.any() else (x, y))
    return places

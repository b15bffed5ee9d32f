"""Frames and masks as a page shows them."""

import io

from PIL import Image, ImageColor

from surglake.graphs.static import IGNORE
from surglake.reporting.palette import phase_colour

_SMALL_PX = 240
_MASK_PALETTE = [channel for index in range(256) for channel in ImageColor.getrgb(phase_colour(index))]


def small_jpeg(jpeg: bytes) -> bytes:
    image, out = Image.open(io.BytesIO(jpeg)), io.BytesIO()
    image.thumbnail((_SMALL_PX, _SMALL_PX))
    image.save(out, "JPEG", quality=80)
    return out.getvalue()


def coloured_mask(png: bytes) -> bytes:
    """Each class in the palette's colour for its id; ignored pixels are transparent."""
    image, out = Image.open(io.BytesIO(png)), io.BytesIO()
    image.putpalette(_MASK_PALETTE)
    image.save(out, "PNG", transparency=IGNORE, compress_level=1)
    return out.getvalue()

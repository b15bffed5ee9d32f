"""The outline of the endoscope's picture in one frame.

The finder gives a box, which suits a network. But recorders write names into the corners that a round picture
leaves free, and into margins that the finder thinks too thin to matter.
"""

import io

import numpy as np
from PIL import Image, ImageDraw

from surglake.video.finder import PictureFinder, glance

_CELLS_ON_SHORT_SIDE = 60
_NOISE = 2
"""Grey levels by which compression makes a flat surround vary. A dim scene varies by more."""
_DARK, _GLARE = 32, 235
_WORKING_SIDE_PX = 540


def picture_mask(image: Image.Image) -> Image.Image | None:
    """Of the image's size, and set inside the picture. None if the frame holds no picture."""
    grey = image.convert("L").reduce(max(1, min(image.size) // _WORKING_SIDE_PX))
    grey.save(jpeg := io.BytesIO(), "JPEG", quality=95)
    seen, finder = glance(jpeg.getvalue()), PictureFinder()
    if not finder.see(seen, 0).has_signal:
        return None
    left, top, right, bottom = (edge * seen.scale for edge in finder.edges)
    pixels = np.asarray(grey, np.int16)[top:bottom, left:right]
    corners = _hull(pixels, max(2, min(grey.size) // _CELLS_ON_SHORT_SIDE))
    if corners is None:
        return None
    points = (corners + np.array([left, top])) * np.divide(image.size, grey.size)
    mask = Image.new("1", image.size)
    ImageDraw.Draw(mask).polygon(points.ravel().tolist(), 1)
    return mask


def _hull(pixels: np.ndarray, cell_px: int) -> np.ndarray | None:
    """(corners, 2) as x and y: the convex shape around whatever is neither surround nor writing on it."""
    from scipy import ndimage
    from scipy.spatial import ConvexHull

    height, width = pixels.shape
    if (level := _surround_level(pixels)) is None:
        return np.array([(0, 0), (width, 0), (width, height), (0, height)])
    is_surround = Image.fromarray((np.abs(pixels - level) <= _NOISE).astype(np.uint8) * 255)
    # The surround shows between the strokes of a letter, and what is left of bold ones is too thin to stay.
    lit = np.asarray(is_surround.reduce(cell_px)) < 32
    square = np.ones((3, 3), bool)
    lit = ndimage.binary_dilation(ndimage.binary_erosion(lit, square, border_value=1), square)
    patches, count = ndimage.label(lit)
    if not count:
        return None
    areas = np.bincount(patches.ravel())
    areas[0] = 0
    ys, xs = np.nonzero((areas > 0.1 * areas.max())[patches])
    ends = np.flatnonzero((np.diff(ys, prepend=-1) != 0) | (np.diff(ys, append=-1) != 0))
    cells = np.column_stack([xs[ends], ys[ends]])
    points = np.concatenate([cells + corner for corner in np.array([(0, 0), (0, 1), (1, 0), (1, 1)])])
    return np.minimum(points[ConvexHull(points).vertices] * cell_px, (width, height))


def _surround_level(pixels: np.ndarray) -> int | None:
    """The one grey level that fills a good part of the rim.

    Skin and glare are fairly even too, so a light surround must be exactly so.
    """
    rim = np.concatenate([pixels[:2], pixels[-2:], pixels[:, :2], pixels[:, -2:]], axis=None)
    level = int(np.bincount(rim).argmax())
    if level <= _DARK:
        return level if (np.abs(rim - level) < _NOISE).mean() > 0.15 else None
    return level if (rim == level).mean() > (0.5 if level > _GLARE else 0.3) else None

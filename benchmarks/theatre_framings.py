"""Ways in which a theatre's recorder frames the camera's picture, drawn around real frames."""

import io
from functools import cache
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from surglake.video.pictures import encode_image
from surglake_schemas.settings.base import Sampling

SIZE = 854, 480


class Framing(NamedTuple):
    box: tuple[int, int, int, int]
    """Where the whole source frame is drawn."""
    radius: int | None = None
    """Of a circle around the box's centre, outside which the source frame is lost."""
    surround: tuple[int, int, int] = (0, 0, 0)
    panel: tuple[int, int, int, int] | None = None
    has_text: bool = False


_PILLARED, _CIRCLE = Framing((107, 0, 747, 480)), Framing((187, 0, 667, 480), 240)
FRAMINGS = {
    "pillar-boxed": [_PILLARED],
    "circle": [_CIRCLE],
    "cut circle": [Framing((40, 0, 640, 480), 300, (14, 14, 16), has_text=True)],
    "side panel": [Framing((0, 0, 630, 480), panel=(630, 0, 854, 480))],
    "inset": [Framing((330, 90, 810, 450), surround=(40, 60, 110), panel=(16, 90, 290, 450), has_text=True)],
    "zoom": [_PILLARED, Framing((227, 90, 627, 390)), Framing((0, 0, *SIZE))],
}
"""A video with several spends an equal part of its length in each."""


def framings_of(name, count):
    return [FRAMINGS[name][index * len(FRAMINGS[name]) // count] for index in range(count)]


def framed(jpeg, framing, index):
    """As the lake would store it."""
    frame, (left, top, right, bottom) = _surround(framing).copy(), framing.box
    picture = Image.open(io.BytesIO(jpeg)).resize((right - left, bottom - top), Image.Resampling.BICUBIC)
    frame.paste(picture, (left, top), _circle(picture.size, framing.radius) if framing.radius else None)
    draw = ImageDraw.Draw(frame)
    if framing.panel:
        draw.text((framing.panel[0] + 12, framing.panel[3] - 50), f"{index * 7 % 90}", "darkred", _font(36))
    if framing.has_text:
        draw.text((10, 8), f"Theatre 4   10:{index // 60 % 60:02}:{index % 60:02}", "white", _font(20))
    return encode_image(frame, Sampling())


@cache
def _surround(framing):
    frame = Image.new("RGB", SIZE, framing.surround)
    draw = ImageDraw.Draw(frame)
    if framing.panel:
        draw.rectangle(framing.panel, (190, 198, 210))
        for top in range(framing.panel[1] + 10, framing.panel[3] - 80, 36):
            draw.text((framing.panel[0] + 12, top), f"Pressure {top} mmHg", "black", _font(20))
    if framing.has_text:
        draw.regular_polygon((805, 42, 32), 6, fill="orange")
    return frame


@cache
def _circle(size, radius):
    rows, columns = np.ogrid[: size[1], : size[0]]
    distance = np.hypot(rows + 0.5 - size[1] / 2, columns + 0.5 - size[0] / 2)
    return Image.fromarray((255 * (radius - distance).clip(0, 1)).astype(np.uint8))


_font = cache(ImageFont.load_default)

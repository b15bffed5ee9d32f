"""A sheet of frames with what `redact` would blank tinted blue."""

import io
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from surglake.lake.samples import Stored
from surglake.reporting.captions import clock
from surglake.video.hiding import Hiding

_COLUMNS, _CELL_PX, _CAPTION_PX = 6, (320, 180), 16
MOST_VIDEOS = 200


class Previewed(NamedTuple):
    name: str
    frames: Stored
    hiding: Hiding


def preview_png(videos: Sequence[Previewed]) -> bytes:
    """A row for each video: evenly spaced frames, and the middle of its longest blanked stretches."""
    width, height = _CELL_PX[0], _CELL_PX[1] + _CAPTION_PX
    sheet = Image.new("RGB", (_COLUMNS * width, len(videos) * height), "#0b1117")
    for row, (name, frames, hiding) in enumerate(videos):
        times_s = frames.read(["time_s"])["time_s"].to_numpy()
        longest = sorted(hiding.stretches, key=lambda stretch: stretch[0] - stretch[1])[: _COLUMNS // 2]
        moments_s = [*map(np.mean, longest), *np.linspace(0, times_s[-1], _COLUMNS - len(longest) + 2)[1:-1]]
        positions = np.unique(
            np.searchsorted(times_s, np.round(moments_s, 2)).clip(0, len(times_s) - 1)
        ).tolist()
        for column, (position, jpeg) in enumerate(
            zip(positions, frames.take("jpeg", positions), strict=True)
        ):
            image = Image.open(io.BytesIO(jpeg)).convert("RGB")
            tinted = Image.blend(image, Image.new("RGB", image.size, "#00c8ff"), 0.5)
            image = Image.composite(image, tinted, hiding.mask(image, times_s[position]))
            image.thumbnail(_CELL_PX)
            sheet.paste(image, (column * width, row * height + _CAPTION_PX))
            ImageDraw.Draw(sheet).text(
                (column * width + 2, row * height + 2), f"{clock(times_s[position])}  {name}"
            )
    sheet.save(png := io.BytesIO(), "PNG")
    return png.getvalue()

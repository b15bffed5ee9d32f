"""What can be told of a frame with no model: roughly how it looks, and whether it could be surgery."""

import io

import numpy as np
from PIL import Image

from surglake.lake.samples import Stored
from surglake.video.finder import PictureFinder, glance
from surglake.video.hiding import red_share

_SIDE_PX, _LEVELS, _CELLS = 32, 5, 4
_LEAST_RED, _OF_USUAL_RED = 0.2, 0.8
"""Stricter than for hiding a frame: to pass over one that is surgery costs little."""
_USUAL_FROM_FRAMES = 16
_EARLIER_S = 5


def look_of(jpeg: bytes) -> np.ndarray:
    """Its colours, and where it is bright."""
    image = _thumbnail(jpeg).resize((_SIDE_PX, _SIDE_PX), Image.Resampling.NEAREST)
    levels = np.asarray(image).reshape(-1, 3).astype(np.int64) * _LEVELS // 256
    colours = np.bincount(levels @ _LEVELS ** np.arange(3), minlength=_LEVELS**3) / len(levels)
    light = np.asarray(image.convert("L").reduce(_SIDE_PX // _CELLS)).ravel() / 255
    return np.concatenate([np.sqrt(colours), (light - light.mean()) / 2]).astype(np.float32)


class SurgeryCheck:
    """In place of a model's judgement: surgery is a live picture, nearly as red as is usual in its video."""

    def __init__(self, frames: Stored) -> None:
        rows = (np.arange(_USUAL_FROM_FRAMES) + 0.5) * len(frames) / _USUAL_FROM_FRAMES
        shares = [
            _redness(jpeg, PictureFinder(), 0) for jpeg in frames.take("jpeg", rows.astype(int).tolist())
        ]
        # Cameras differ: under one white balance nearly all of a picture is red, and under another a quarter.
        middle, usual = np.nanquantile([*shares, 0], [0.6, 0.8])
        self._frames = frames
        self._least = max(_LEAST_RED, _OF_USUAL_RED * usual) if middle >= _LEAST_RED else np.inf

    def passes(self, row: int, time_s: float) -> bool:
        """It must pass a little earlier too, which also shows whether it is frozen."""
        earlier = max(0, row - round(_EARLIER_S * row / time_s)) if time_s else row
        finder, jpegs = PictureFinder(), self._frames.take("jpeg", sorted({earlier, row}))
        return all(_redness(jpeg, finder, n * _EARLIER_S) >= self._least for n, jpeg in enumerate(jpegs))


def _redness(jpeg: bytes, finder: PictureFinder, time_s: float) -> float:
    """NaN if it has no signal."""
    view = finder.see(seen := glance(jpeg), time_s)
    if not view.has_signal:
        return np.nan
    image = _thumbnail(jpeg)
    picture = image.crop(tuple(np.multiply(view.box, image.width / seen.size[0]).tolist()))
    return red_share(picture, Image.new("1", picture.size, 1))


def _thumbnail(jpeg: bytes) -> Image.Image:
    image = Image.open(io.BytesIO(jpeg), formats=["JPEG"])
    image.draft("RGB", (2 * _SIDE_PX, 2 * _SIDE_PX))
    return image.convert("RGB")

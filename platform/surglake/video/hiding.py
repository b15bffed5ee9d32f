"""What is painted black before a person sees a frame, because it could show who the patient is."""

import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageChops, ImageDraw

from surglake.timeline import Timeline
from surglake.video.outline import picture_mask
from surglake.video.pictures import Rgb
from surglake_schemas.footage import UNSEEN

Stretch = tuple[float, float]
"""From `start_s` up to, but not at, `end_s`."""
Rectangle = tuple[float, float, float, float]
"""Left, top, right and bottom, as shares of the frame's width and height."""

_ROUNDING_S = 1e-4
_LEAST_RED_SHARE = 0.15


@dataclass(frozen=True)
class Hiding:
    """`Hiding()` judges each frame by itself, and suits a video that nothing else is known about.

    The frames may come in any order, and at any size and rate.
    """

    stretches: tuple[Stretch, ...] = ()
    """Hidden whole."""
    surround: bool = True
    """Hide all that lies outside the endoscope's picture, and so the whole of a frame that has none."""
    by_colour: bool = True
    """With `surround`, hide a picture that has hardly any red. This stands in for a model's judgement."""
    rectangles: tuple[Rectangle, ...] = ()

    @classmethod
    def of(cls, timeline: Timeline) -> "Hiding":
        """For the video that a model has just answered."""
        if "footage" not in timeline.outputs:
            return cls()
        found = [(s.start_s, s.end_s) for s in timeline.footage_segments() if s.name in UNSEEN]
        return cls(widened(found, 1 / timeline.fps), by_colour=False)

    def jpeg(self, jpeg: bytes, time_s: float, quality: int = 90) -> bytes:
        """A JPEG or PNG as it may be shown: the same bytes if nothing is hidden, and otherwise a JPEG."""
        image = Image.open(io.BytesIO(jpeg))
        if (shown := self.image(image, time_s)) is image:
            return jpeg
        shown.save(out := io.BytesIO(), "JPEG", quality=quality)
        return out.getvalue()

    def rgb(self, rgb: Rgb, time_s: float) -> Rgb:
        image = Image.fromarray(rgb)
        return rgb if (shown := self.image(image, time_s)) is image else np.asarray(shown)

    def image(self, image: Image.Image, time_s: float) -> Image.Image:
        """`image` itself if nothing is hidden."""
        mask = self.mask(image, time_s)
        if mask.getextrema()[0]:
            return image
        shown = Image.new("RGB", image.size)
        shown.paste(image, mask=mask)
        return shown

    def hides_all(self, jpeg: bytes, time_s: float) -> bool:
        """For choosing a frame that is worth showing."""
        return self.mask(Image.open(io.BytesIO(jpeg)), time_s).getbbox() is None

    def mask(self, image: Image.Image, time_s: float) -> Image.Image:
        """Set where the frame may be seen."""
        nothing = Image.new("1", image.size)
        if any(start_s <= time_s + _ROUNDING_S < end_s for start_s, end_s in self.stretches):
            return nothing
        mask = picture_mask(image) if self.surround else ImageChops.invert(nothing)
        if mask is None or (self.surround and self.by_colour and red_share(image, mask) < _LEAST_RED_SHARE):
            return nothing
        for rectangle in self.rectangles:
            left, top, right, bottom = np.multiply(rectangle, image.size * 2).round(3)
            corners = np.floor(left), np.floor(top), np.ceil(right) - 1, np.ceil(bottom) - 1
            ImageDraw.Draw(mask).rectangle(corners, 0)
        return mask


NOTHING = Hiding(surround=False)
"""For a user who has asked to see everything."""


def widened(stretches: Iterable[Sequence[float]], step_s: float) -> tuple[Stretch, ...]:
    """Runs of samples, taken back to just after the sample before. Nobody judged the frames in between."""
    return tuple((start_s - step_s + 2 * _ROUNDING_S, end_s) for start_s, end_s in stretches)


def red_share(image: Image.Image, mask: Image.Image) -> float:
    """Of the lit part of the picture: how much is clearly redder than it is green or blue, as tissue is."""
    size = 64, 64
    pixels = np.asarray(image.resize(size, Image.Resampling.NEAREST).convert("RGB"), np.float32)
    pixels = pixels[np.asarray(mask.resize(size, Image.Resampling.NEAREST)) & (pixels.max(axis=2) > 24)]
    red, green, blue = pixels.T
    return float(((red > 1.15 * green) & (red > blue)).mean()) if len(pixels) else 0.0

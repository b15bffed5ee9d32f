"""What is painted black before a person sees a frame, because it could show who the patient is."""

import io
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageChops, ImageDraw, ImageOps

from surglake.timeline import Timeline
from surglake.video.outline import picture_mask
from surglake.video.pictures import Rgb
from surglake_schemas.footage import UNSEEN, Footage

Stretch = tuple[float, float]
"""From `start_s` up to, but not at, `end_s`."""
Rectangle = tuple[float, float, float, float]
"""Left, top, right and bottom, as shares of the frame's width and height."""

_ROUNDING_S = 1e-4
_FLAT_LEVELS = 8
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
    """With `surround`, hide a picture that has hardly any red.

    A model is no substitute: it learns the room as surgery, since phase labels run on while the scope is out.
    """
    rectangles: tuple[Rectangle, ...] = ()

    @classmethod
    def of(cls, timeline: Timeline) -> "Hiding":
        """For the video that a model has just answered."""
        found = [(s.start_s, s.end_s) for s in timeline.footage_segments() if s.name in UNSEEN]
        return cls(widened(found, 1 / timeline.fps))

    @classmethod
    def of_sample(cls, footage: Footage | None) -> "Hiding":
        """For a stream's frame, given what its model last saw."""
        return cls(((0, math.inf),) if footage in UNSEEN else ())

    def __add__(self, other: "Hiding") -> "Hiding":
        """All that either hides."""
        return Hiding(
            self.stretches + other.stretches,
            self.surround or other.surround,
            any(hiding.surround and hiding.by_colour for hiding in (self, other)),
            self.rectangles + other.rectangles,
        )

    def covers(self, time_s: float) -> bool:
        """Whether one of the stretches does."""
        return any(start_s <= time_s + _ROUNDING_S < end_s for start_s, end_s in self.stretches)

    def jpeg(self, jpeg: bytes, time_s: float, quality: int = 90) -> bytes:
        """A JPEG or PNG as it may be shown: the same bytes if nothing is hidden, and otherwise a JPEG."""
        image = Image.open(io.BytesIO(jpeg))
        ImageOps.exif_transpose(image, in_place=True)
        if (shown := self.image(image, time_s)) is image:
            return jpeg
        shown.save(out := io.BytesIO(), "JPEG", quality=quality)
        return out.getvalue()

    def rgb(self, rgb: Rgb, time_s: float) -> Rgb:
        image = Image.fromarray(rgb)
        return rgb if (shown := self.image(image, time_s)) is image else np.asarray(shown)

    def image(self, image: Image.Image, time_s: float) -> Image.Image:
        """`image` itself if nothing is hidden."""
        if not (self.surround or self.rectangles or self.covers(time_s)):
            return image
        mask = self.mask(image, time_s)
        if mask.getextrema()[0]:
            return image
        shown = Image.new("RGB", image.size)
        shown.paste(image, mask=mask)
        return shown

    def mask(self, image: Image.Image, time_s: float) -> Image.Image:
        """Set where the frame may be seen."""
        nothing = Image.new("1", image.size)
        if self.covers(time_s):
            return nothing
        mask: Image.Image | None = ImageChops.invert(nothing)
        if self.surround and not _is_flat(image):
            mask = picture_mask(image)
            if mask is not None and self.by_colour and red_share(image, mask) < _LEAST_RED_SHARE:
                return nothing
        if mask is None:
            return nothing
        for rectangle in self.rectangles:
            left, top, right, bottom = np.multiply(rectangle, image.size * 2).round(3)
            corners = np.floor(left), np.floor(top), np.ceil(right) - 1, np.ceil(bottom) - 1
            ImageDraw.Draw(mask).rectangle(corners, 0)
        return mask


NOTHING = Hiding(surround=False)
"""For a user who has asked to see everything."""


def is_black(jpeg: bytes) -> bool:
    """As a frame is that has been hidden whole. For choosing one that is worth showing."""
    image = Image.open(io.BytesIO(jpeg))
    image.draft("L", (1, 1))
    return image.getbbox() is None


def widened(stretches: Iterable[Sequence[float]], step_s: float) -> tuple[Stretch, ...]:
    """Runs of samples, taken back to just after the sample before. Nobody judged the frames in between."""
    return tuple((start_s - step_s + 2 * _ROUNDING_S, end_s) for start_s, end_s in stretches)


def _is_flat(image: Image.Image) -> bool:
    """One colour gives nobody away."""
    return int(np.ptp(np.asarray(image.convert("L")))) <= _FLAT_LEVELS


def red_share(image: Image.Image, mask: Image.Image) -> float:
    """Of the lit part of the picture: how much is clearly redder than it is green or blue, as tissue is."""
    size = 64, 64
    pixels = np.asarray(image.resize(size, Image.Resampling.NEAREST).convert("RGB"), np.float32)
    pixels = pixels[np.asarray(mask.resize(size, Image.Resampling.NEAREST)) & (pixels.max(axis=2) > 24)]
    red, green, blue = pixels.T
    return float(((red > 1.15 * green) & (red > blue)).mean()) if len(pixels) else 0.0

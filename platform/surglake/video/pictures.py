"""Decoded frames to upright RGB, and RGB to the JPEG bytes that every model consumes."""

import io
from dataclasses import dataclass, field
from fractions import Fraction

import av
import numpy as np
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray
from PIL import Image

from surglake_schemas.settings.base import Sampling

MAX_PIXELS = 8192 * 8192
Rgb = NDArray[np.uint8]
"""(height, width, 3)."""


@dataclass(frozen=True)
class Display:
    """How a player shows a stream: stretched to square pixels, then turned and mirrored."""

    stretched_size: tuple[int, int]
    transposed: bool
    flip_x: bool
    flip_y: bool
    _to_rgb: VideoReformatter = field(default_factory=VideoReformatter)

    @classmethod
    def of(cls, frame: av.VideoFrame, pixel_aspect: Fraction | None) -> "Display":
        stretch = pixel_aspect if pixel_aspect and 1 / 4 <= pixel_aspect <= 4 else 1
        size = round(frame.width * stretch), frame.height
        matrix = frame.side_data.get("DISPLAYMATRIX")
        a, b, _, c, d = (
            (1, 0, 0, 0, 1) if matrix is None else np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
        )
        return cls(size, True, c < 0, b < 0) if abs(b) > abs(a) else cls(size, False, a < 0, d < 0)

    @property
    def size(self) -> tuple[int, int]:
        """(width, height) as shown."""
        width, height = self.stretched_size
        return (height, width) if self.transposed else (width, height)

    def show(self, frame: av.VideoFrame) -> Rgb:
        rgb = np.asarray(self._to_rgb.reformat(frame, format="rgb24", threads=1).to_ndarray(), np.uint8)
        if frame.interlaced_frame:
            rgb = rgb[::2]  # One field: a deinterlacer that looks at neighbours would need frames we skip.
        if rgb.shape[1::-1] != self.stretched_size:
            rgb = np.asarray(Image.fromarray(rgb).resize(self.stretched_size, Image.Resampling.BICUBIC))
        if self.transposed:
            rgb = rgb.transpose(1, 0, 2)
        return np.ascontiguousarray(rgb[:: -1 if self.flip_y else 1, :: -1 if self.flip_x else 1])


def encode_frame(rgb: Rgb, sampling: Sampling) -> bytes:
    """The frame as stored in the lake: never enlarged, its aspect ratio kept, with no metadata."""
    image = Image.fromarray(rgb)
    shrink = min(image.size) / sampling.max_short_side_px
    if shrink > 1:
        size = round(image.width / shrink), round(image.height / shrink)
        # With this gap, whole factors (1080p and 4K to 540) are a plain average, which is far cheaper.
        image = image.resize(size, Image.Resampling.BILINEAR, reducing_gap=1.0)
    jpeg = io.BytesIO()
    image.save(jpeg, "JPEG", quality=sampling.jpeg_quality)
    return jpeg.getvalue()

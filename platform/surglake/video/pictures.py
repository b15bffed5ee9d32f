"""Decoded frames to upright RGB, and RGB to the JPEG bytes that every model consumes."""

import io
from dataclasses import dataclass, field
from fractions import Fraction
from typing import cast

import av
import numpy as np
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray
from PIL import Image

from surglake.video.hdr import is_hdr, tone_mapped
from surglake_schemas.settings.base import Sampling

MAX_PIXELS = 8192 * 8192
Rgb = NDArray[np.uint8]
"""(height, width, 3)."""


@dataclass(frozen=True)
class Display:
    """How a player shows a stream: stretched to square pixels, then turned and mirrored."""

    stretched_size: tuple[int, int]
    turns: list[Image.Transpose]
    _to_rgb: VideoReformatter = field(default_factory=VideoReformatter)
    _to_deep_rgb: VideoReformatter = field(default_factory=VideoReformatter)

    @classmethod
    def of(cls, frame: av.VideoFrame, pixel_aspect: Fraction | None) -> "Display":
        stretch = pixel_aspect if pixel_aspect and 1 / 4 <= pixel_aspect <= 4 else 1
        size = round(frame.width * stretch), frame.height
        matrix = frame.side_data.get("DISPLAYMATRIX")
        a, b, _, c, d = (
            (1, 0, 0, 0, 1) if matrix is None else np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
        )
        is_transposed = abs(b) > abs(a)
        needed = {
            Image.Transpose.TRANSPOSE: is_transposed,
            Image.Transpose.FLIP_LEFT_RIGHT: (c if is_transposed else a) < 0,
            Image.Transpose.FLIP_TOP_BOTTOM: (b if is_transposed else d) < 0,
        }
        return cls(size, [turn for turn, is_needed in needed.items() if is_needed])

    @property
    def size(self) -> tuple[int, int]:
        """(width, height) as shown."""
        width, height = self.stretched_size
        return (height, width) if Image.Transpose.TRANSPOSE in self.turns else (width, height)

    def rgb(self, frame: av.VideoFrame) -> Rgb:
        is_stretched = (frame.width, frame.height) != self.stretched_size
        if self.turns or is_stretched or frame.interlaced_frame or is_hdr(frame):
            return np.array(self.image(frame).convert("RGB"))
        # Rows stay padded: with a second buffer for each frame, malloc keeps returning both to the system.
        return np.asarray(self._to_rgb.reformat(frame, format="rgb24", threads=1).to_ndarray(), np.uint8)

    def image(self, frame: av.VideoFrame, tone_map: bool = True) -> Image.Image:
        """In mode RGBX, which is how Pillow holds colour, so that the pixels are not copied."""
        # Of an interlaced frame, one field: a deinterlacer would need the neighbouring frames that we skip.
        row_step = 2 if frame.interlaced_frame else 1
        if tone_map and is_hdr(frame):
            frame = av.VideoFrame.from_numpy_buffer(tone_mapped(frame, self._to_deep_rgb), "rgb24")
        plane = self._to_rgb.reformat(frame, format="rgb0", threads=1).planes[0]
        size = plane.width, plane.height // row_step
        image = Image.frombuffer(
            "RGBX", size, cast(bytes, plane), "raw", "RGBX", plane.line_size * row_step, 1
        )
        if image.size != self.stretched_size:
            image = image.resize(self.stretched_size, Image.Resampling.BICUBIC)
        for turn in self.turns:
            image = image.transpose(turn)
        return image


def encode_frame(rgb: Rgb, sampling: Sampling) -> bytes:
    """The frame as stored in the lake: never enlarged, its aspect ratio kept, with no metadata."""
    return encode_image(Image.fromarray(rgb), sampling)


def encode_image(image: Image.Image, sampling: Sampling) -> bytes:
    shrink = min(image.size) / sampling.max_short_side_px
    if shrink > 1:
        size = round(image.width / shrink), round(image.height / shrink)
        # With this gap, whole factors (1080p and 4K to 540) are a plain average, which is far cheaper.
        image = image.resize(size, Image.Resampling.BILINEAR, reducing_gap=1.0)
    jpeg = io.BytesIO()
    image.save(jpeg, "JPEG", quality=sampling.jpeg_quality)
    return jpeg.getvalue()

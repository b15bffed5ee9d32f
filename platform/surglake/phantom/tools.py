"""Instruments, drawn as lit cylinders whose width changes along their length."""

import math
from typing import NamedTuple

import numpy as np
from PIL import Image

_LENGTH, _HALF_WIDTH = 1.2, 0.1


class _Shape(NamedTuple):
    """Lengths are in frame heights, measured from the tip."""

    outline: tuple[tuple[float, float], ...]
    """(distance, half width) corners."""
    steel_until: float
    grip_colour: tuple[int, int, int]


_SHAPES = {
    "Knife": _Shape(((0, 0.003), (0.09, 0.045), (0.16, 0.024), (0.3, 0.045)), 0.13, (40, 170, 80)),
    "Cannula": _Shape(((0, 0.014), (0.16, 0.018), (0.24, 0.04), (0.5, 0.055)), 0.1, (244, 214, 40)),
    "Forceps": _Shape(((0, 0.012), (0.2, 0.036), (0.6, 0.06)), 0.08, (140, 70, 200)),
    "Phaco Handpiece": _Shape(((0, 0.016), (0.05, 0.018), (0.07, 0.04), (0.4, 0.07)), 0.05, (30, 90, 225)),
    "I/A Handpiece": _Shape(((0, 0.008), (0.02, 0.026), (0.25, 0.034), (0.32, 0.055)), 0.04, (40, 205, 210)),
    "Lens Injector": _Shape(((0, 0.024), (0.2, 0.045), (0.26, 0.08)), 0.03, (235, 70, 165)),
}


def draw_tool(name: str, unit_px: float) -> Image.Image:
    """The tool lying flat, tip at the middle of the left edge, with premultiplied alpha."""
    shape = _SHAPES[name]
    along = (np.arange(round(_LENGTH * unit_px)) + 0.5) / unit_px
    rows = 2 * round(_HALF_WIDTH * unit_px)
    across = (np.arange(rows)[:, None] + 0.5 - rows / 2) / unit_px
    distances, half_widths = zip(*shape.outline, strict=True)
    half_width = np.interp(along, distances, half_widths)
    slope = np.clip(across / half_width, -1, 1)
    colour = np.where((along < shape.steel_until)[:, None], (196, 202, 212), shape.grip_colour)
    ribs = np.where(along > 0.4, 1 + 0.08 * np.sin(along * 150), 1)
    diffuse = (0.45 + 0.55 * np.sqrt(1 - slope**2)) * ribs
    rgb = colour * diffuse[..., None] + 90 * np.exp(-(((slope + 0.35) / 0.2) ** 2))[..., None]
    alpha = np.clip(0.5 + (half_width - np.abs(across)) * unit_px, 0, 1)
    return Image.fromarray(np.dstack([rgb.clip(0, 255), 255 * alpha]).astype(np.uint8)).convert("RGBa")


def place_tool(tool: Image.Image, size: tuple[int, int], tip_px: complex, angle_rad: float) -> Image.Image:
    """A layer of `size` with the tool's tip at `tip_px` (x + iy) and its handle towards `angle_rad`."""
    cos, sin = math.cos(angle_rad), math.sin(angle_rad)
    x, y = tip_px.real, tip_px.imag
    to_tool = (cos, sin, -cos * x - sin * y, -sin, cos, sin * x - cos * y + tool.height / 2)
    return tool.transform(size, Image.Transform.AFFINE, to_tool, Image.Resampling.BILINEAR)

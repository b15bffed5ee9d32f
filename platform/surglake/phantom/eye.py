"""A still picture of an eye under the microscope, and its mask."""

import numpy as np
from PIL import Image

from surglake.phantom.procedure import CLASSES

_IRIS_COLOURS = np.array([(104, 68, 38), (74, 108, 128), (88, 104, 66), (122, 92, 52)])


def _noise(rng: np.random.Generator, cells: tuple[int, int], size: tuple[int, int]) -> np.ndarray:
    """Smooth noise of about unit variance; `cells` and `size` are (width, height)."""
    coarse = rng.standard_normal(cells[::-1]).astype(np.float32)
    return np.asarray(Image.fromarray(coarse).resize(size, Image.Resampling.BICUBIC))


def draw_eye(
    rng: np.random.Generator, size: tuple[int, int], unit_px: float
) -> tuple[Image.Image, Image.Image]:
    """The eye in the middle of a canvas of `size`, and its class ids. Lengths are multiples of `unit_px`."""
    y, x = (np.mgrid[: size[1], : size[0]] - np.array(size[::-1])[:, None, None] / 2) / unit_px
    radius, angle = np.hypot(x, y), np.arctan2(y, x)
    pupil_radius, iris_radius = rng.uniform(0.17, 0.21), rng.uniform(0.30, 0.33)
    below_lid = rng.uniform(0.42, 0.46) * (1 - (x / rng.uniform(0.72, 0.8)) ** 2) - np.abs(y)
    mottle, grain = _noise(rng, (14, 11), size), _noise(rng, (90, 70), size)

    def shaded(colour: object, light: np.ndarray) -> np.ndarray:
        return np.asarray(colour, dtype=float) * light[..., None]

    creases = 0.05 * np.sin(below_lid * 55 + mottle) - 0.35 * np.exp(-np.abs(below_lid) * 30)
    skin = shaded(np.array((208, 150, 122)) * rng.uniform(0.75, 1.05), 1 + creases + 0.02 * grain)

    # Where smooth noise crosses zero it leaves thin, winding lines: vessels.
    vessels = np.exp(-((_noise(rng, (13, 16), size) / 0.07) ** 2)) * np.clip(0.6 + 0.4 * mottle, 0, 1)
    flush = np.clip(0.7 * vessels * np.clip((radius - iris_radius) * 9, 0, 1) + 0.5 * radius**2, 0, 1)
    sclera = shaded((238, 228, 220), 1 - flush) + shaded((196, 62, 58), flush)
    sclera *= (1 - 0.3 * np.exp(-np.abs(below_lid) * 22))[..., None]

    spokes = np.interp(angle + 0.02 * mottle, np.linspace(-np.pi, np.pi, 150), rng.standard_normal(150))
    depth = (radius - pupil_radius) / (iris_radius - pupil_radius)
    rims = 0.5 * np.exp(-np.abs(1 - depth) * 6) + 0.5 * np.exp(-np.abs(depth) * 9)
    iris = shaded(rng.choice(_IRIS_COLOURS), 1.2 + 0.16 * spokes + 0.06 * grain - rims)

    reflex = (rng.uniform(190, 225), rng.uniform(72, 100), 34)
    pupil = shaded(reflex, 1.05 - 0.5 * (radius / pupil_radius) ** 2 + 0.04 * mottle)

    rgb, mask = skin, np.full(radius.shape, CLASSES.index("Skin"), np.uint8)
    for name, layer, inside in (
        ("Sclera", sclera, below_lid),
        ("Iris", iris, iris_radius - radius),
        ("Pupil", pupil, pupil_radius - radius),
    ):
        cover = np.clip(0.5 + inside * unit_px / 1.5, 0, 1)[..., None]
        rgb = rgb + (layer - rgb) * cover
        mask[inside > 0] = CLASSES.index(name)

    lamp_x, lamp_y = rng.uniform(-0.08, 0.08, 2)
    for offset in (-0.022, 0.022):
        glint = np.exp(-((np.hypot(x - lamp_x - offset, y - lamp_y) / 0.013) ** 3))
        rgb = rgb + (255 - rgb) * glint[..., None]
    rgb *= (1 - 0.45 * radius**2)[..., None]
    return Image.fromarray(rgb.clip(0, 255).astype(np.uint8)), Image.fromarray(mask)

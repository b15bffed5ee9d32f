"""One synthetic surgery: its timeline, and the picture and mask at any moment."""

import cmath
import math
from bisect import bisect_right

import numpy as np

from surglake.phantom.eye import draw_eye
from surglake.phantom.procedure import CLASSES, INSTRUMENTS, PHASE_TOOLS, PHASES
from surglake.phantom.tools import draw_tool, place_tool
from surglake_schemas.records import Interval

_DRIFT = 0.06
"""How far the eye wanders, in frame heights."""


class Surgery:
    """The same seed gives the same surgery at every `size` (width, height)."""

    def __init__(self, seed: int, duration_s: float = 100.0, size: tuple[int, int] = (256, 192)) -> None:
        rng = np.random.default_rng(seed)
        shares = np.cumsum(rng.uniform(0.5, 1.5, len(PHASES)))
        ends_s = [round(float(end_s), 2) for end_s in shares[:-1] / shares[-1] * duration_s] + [duration_s]
        self.phases = [Interval(*span) for span in zip([0.0, *ends_s], ends_s, PHASES, strict=False)]
        self.size = size
        self._margin_px = math.ceil(_DRIFT * size[1])
        self._entries_rad = rng.uniform(0.1, math.pi - 0.1, len(PHASES))
        self._waves = rng.uniform((0.15, 0), (0.5, 2 * math.pi), (6, 2)).tolist()
        self._gains = rng.uniform(0.8, 1.1) * rng.uniform(0.94, 1.06, 3)
        canvas = (size[0] + 2 * self._margin_px, size[1] + 2 * self._margin_px)
        self._eye, self._eye_mask = draw_eye(rng, canvas, size[1])
        self._tools = {name: draw_tool(name, size[1]) for name in INSTRUMENTS}

    def phase_index(self, time_s: float) -> int:
        """The position in `PHASES` of the phase at this time."""
        return bisect_right(self.phases, time_s, key=lambda phase: phase.start_s) - 1

    def render(self, time_s: float) -> tuple[np.ndarray, np.ndarray]:
        """RGB (height, width, 3) and class ids (height, width), both uint8."""
        width, height = self.size
        drift_x, drift_y, reach, sweep, swing, flicker = (
            math.sin(speed * time_s * pace + offset)
            for (speed, offset), pace in zip(self._waves, (1, 1, 4, 3, 2, 0.5), strict=True)
        )
        shift_x, shift_y = round(self._margin_px * drift_x), round(self._margin_px * drift_y)
        left, top = self._margin_px - shift_x, self._margin_px - shift_y
        view = (left, top, left + width, top + height)
        picture, mask = self._eye.crop(view), np.array(self._eye_mask.crop(view))

        index = self.phase_index(time_s)
        phase = self.phases[index]
        name, entry_rad = PHASE_TOOLS[phase.name], self._entries_rad[index]
        # A tool slides in and out but never leaves the picture, so every frame shows its phase's tool.
        withdrawn = max(0.0, 1 - min(time_s - phase.start_s, phase.end_s - time_s))
        depth = (0.14 if name == "Knife" else -0.02) + 0.07 * reach
        tip = complex(depth + (0.2 - depth) * withdrawn**2, 0.07 * sweep) * cmath.exp(1j * entry_rad)
        tip_px = complex(width / 2 + shift_x, height / 2 + shift_y) + tip * height
        layer = place_tool(self._tools[name], self.size, tip_px, entry_rad + 0.2 * swing)
        cover = layer.getchannel(3)
        picture.paste((20, 8, 8), (height // 60, height // 40), cover.point([v // 4 for v in range(256)]))
        picture.paste(layer, mask=layer)
        mask[np.asarray(cover) > 127] = CLASSES.index(name)

        exposure = np.outer(self._gains * (1 + 0.08 * flicker), np.arange(256)).clip(0, 255)
        return np.asarray(picture.point(exposure.astype(int).ravel().tolist())), mask

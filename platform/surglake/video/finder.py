"""Finds the camera's picture in each frame of a video, and says when there is none.

It works on a grey thumbnail, which a JPEG yields without being decoded in full. An exported model takes a
copy of this file, so it imports only NumPy and Pillow. Stored models depend on its every decision.
"""

import io
import json
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
from PIL import Image

Box = tuple[int, int, int, int]
"""Left, top, right and bottom in pixels: the picture is `frame[top:bottom, left:right]`."""

_THUMBNAIL_PX = 80
"""The least width, where the frame is wider than high."""
_NOISE = 3
"""Grey levels that compression alone can add to a pixel of the thumbnail."""
_BORDER_STEP = 12
"""Grey levels from a surround to the picture, for their border to count as sharp."""
_THIN_MARGIN = 0.05
"""A surround this thin, as a share of the frame, is left on."""
_SHRINK_AFTER_FRAMES, _SHRINK_AFTER_S = 4, 2.5
_FROZEN_AFTER_S, _FIRST_HOLD_S = 2.5, 2.25


class View(NamedTuple):
    box: Box
    has_signal: bool
    """False for black, a flat colour, bars and a frozen picture."""


class Glance(NamedTuple):
    """What one frame shows by itself. It is most of the work, and frames can be glanced at in any order."""

    size: tuple[int, int]
    scale: int
    grey: np.ndarray
    edges: list[int] | None
    """The box of what looks like a picture, in the thumbnail."""


def glance(jpeg: bytes) -> Glance:
    image: Image.Image = Image.open(io.BytesIO(jpeg), formats=["JPEG"])
    size = image.size
    scale = 1 << max(0, (max(size) // _THUMBNAIL_PX).bit_length() - 1)
    image.draft("L", (max(1, size[0] // scale), max(1, size[1] // scale)))
    drafted = round(max(size) / max(image.size))
    grey = np.asarray(image.convert("L").reduce(max(1, scale // drafted)), np.int16)
    edges = _largest_patch(grey) if min(grey.shape) >= 8 else None
    return Glance(size, scale, grey, edges if edges and _is_natural(grey, edges) else None)


@dataclass
class PictureFinder:
    """Give it a video's samples in order. The box grows at once, and shrinks only to a sharp, steady border.

    So a dark scene, which has no such border, leaves the box alone, and a change of zoom moves it.
    """

    size: tuple[int, int] = (0, 0)
    edges: list[int] = field(default_factory=list)
    borders: list[tuple[int, int, float]] = field(default_factory=list)
    """For each side: where a sharp border lies inside the box, for how many frames, and since when."""
    changed_s: float = 0.0
    holds_s: tuple[float, float] = (_FIRST_HOLD_S, _FIRST_HOLD_S)
    """How long the last two pictures stayed. A slow source repeats each of its frames without being frozen."""
    grey: np.ndarray = field(default_factory=lambda: np.zeros((0, 0), np.int16))
    """The last frame that differed from the one before it."""

    def see(self, frame: bytes | Glance, time_s: float) -> View:
        seen = glance(frame) if isinstance(frame, bytes) else frame
        if seen.edges is None:
            return View(self._box(seen), False)
        if seen.size != self.size:
            self._start(seen, seen.edges, time_s)
            return View(self._box(seen), True)
        change = np.abs(seen.grey - self.grey)
        held_s = time_s - self.changed_s
        if _is_repeat(_within(change, seen.edges)):
            return View(self._box(seen), held_s < max(_FROZEN_AFTER_S, 2 * min(self.holds_s)))
        self._follow(seen.grey, change > _NOISE, seen.edges, time_s)
        self.grey, self.changed_s, self.holds_s = seen.grey, time_s, (self.holds_s[1], held_s)
        return View(self._box(seen), True)

    def to_bytes(self) -> bytes:
        facts = json.dumps({**vars(self), "grey": self.grey.shape})
        return facts.encode() + b"\n" + self.grey.astype(np.uint8).tobytes()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """Empty bytes give a new finder."""
        if not data:
            return cls()
        head, _, pixels = data.partition(b"\n")
        facts = json.loads(head)
        grey = np.frombuffer(pixels, np.uint8).reshape(facts["grey"]).astype(np.int16)
        return cls(**{**facts, "size": tuple(facts["size"]), "grey": grey})

    def _start(self, seen: Glance, found: list[int], time_s: float) -> None:
        self.size, self.grey, self.changed_s = seen.size, seen.grey, time_s
        self.borders = [(0, 0, time_s)] * 4
        depths = _depths(found, seen.grey)
        for side, depth in enumerate(depths):
            lines = _from_side(seen.grey, found, side)
            if not (_is_sharp(lines, depth) or _is_flat(lines, depth)):
                depths[side] = 0
        self.edges = _depths(depths, seen.grey)

    def _follow(self, grey: np.ndarray, moved: np.ndarray, found: list[int], time_s: float) -> None:
        depths = _depths(self.edges, grey)
        for side, depth in enumerate(_depths(found, grey)):
            moving = _from_side(moved, found, side).mean(axis=1)
            stir = _end_of_stillness(moving, depth)
            depth = stir or depth
            place, count, since_s = self.borders[side]
            self.borders[side] = (0, 0, time_s)
            if depth < depths[side]:
                if moving[depth : depths[side]].mean() > 0.2:  # Panels and logos stay still.
                    depths[side] = depth
            elif depth > depths[side] + 2 and (stir or _is_sharp(_from_side(grey, found, side), depth)):
                if not count or abs(depth - place) > 1:
                    place, count, since_s = depth, 0, time_s
                self.borders[side] = (place, count + 1, since_s)
                if count + 1 >= _SHRINK_AFTER_FRAMES and time_s - since_s >= _SHRINK_AFTER_S:
                    depths[side] = depth
        left, top, right, bottom = edges = _depths(depths, grey)
        # Sides move one by one, so a picture that jumps across the frame could leave them crossed.
        self.edges = edges if min(right - left, bottom - top) >= 4 else found

    def _box(self, seen: Glance) -> Box:
        width, height = seen.size
        if seen.size != self.size:
            return 0, 0, width, height
        margins = []
        for depth, length, cells in zip(
            _depths(self.edges, self.grey), seen.size * 2, self.grey.shape[::-1] * 2, strict=True
        ):
            # A border falls anywhere in the outermost cell, and the far side's last cell may be a part one.
            beyond = cells * seen.scale - length if len(margins) >= 2 else 0
            margin = depth * seen.scale + seen.scale // 2 - beyond
            margins.append(margin if depth and margin > _THIN_MARGIN * length else 0)
        return margins[0], margins[1], width - margins[2], height - margins[3]


def _depths(edges: list[int], grey: np.ndarray) -> list[int]:
    """A box as each side's distance from the frame's edge, and the reverse."""
    return [edges[0], edges[1], grey.shape[1] - edges[2], grey.shape[0] - edges[3]]


def _within(cells: np.ndarray, edges: list[int]) -> np.ndarray:
    return cells[edges[1] : edges[3], edges[0] : edges[2]]


def _from_side(cells: np.ndarray, edges: list[int], side: int) -> np.ndarray:
    """The lines parallel to one side of the box, from the frame's edge inwards, each as long as that side."""
    lines = cells[:, edges[0] : edges[2]] if side % 2 else cells[edges[1] : edges[3]].T
    return lines[::-1] if side >= 2 else lines


def _largest_patch(grey: np.ndarray) -> list[int] | None:
    """Cut away blank columns, then rows, then columns again. A gap parts the picture from text and logos."""
    left, right = _busiest_run(grey.T)
    if right - left < 4:
        return None
    top, bottom = _busiest_run(grey[:, left:right])
    if bottom - top < 4:
        return None
    if bottom - top < len(grey):
        left, right = _busiest_run(grey[top:bottom].T)
    return [left, top, right, bottom] if right - left >= 4 else None


def _busiest_run(lines: np.ndarray) -> tuple[int, int]:
    """A cell is blank if it has its line's usual level, or that of both its neighbours along the line."""
    middle = lines.shape[1] // 2
    usual = np.sort(lines, axis=1)[:, middle, None]
    uneven = np.abs(lines[:, 1:] - lines[:, :-1]) > 1
    noise = min(_NOISE, int(lines.max()) // 24)
    busy = ((np.abs(lines[:, 1:-1] - usual) > noise) & (uneven[:, 1:] | uneven[:, :-1])).sum(axis=1)
    most = np.sort(busy)[-1 - len(busy) // 10]
    runs = np.cumsum(busy <= 0.1 * most)
    inside = np.flatnonzero((runs == np.bincount(runs, busy).argmax()) & (busy > 0.35 * most))
    return (int(inside[0]), int(inside[-1]) + 1) if len(inside) else (0, 0)


def _is_natural(grey: np.ndarray, edges: list[int]) -> bool:
    """A scene is shaded in every direction. Bars are even along one, and captions stand on one flat level."""
    patch = _within(grey, edges)
    if min(patch.shape) < 0.2 * min(grey.shape) or patch.size < 0.06 * grey.size:
        return False
    # Averaging takes out the noise of an analogue source.
    coarse = np.asarray(Image.fromarray(patch.astype(np.float32)).resize((16, 16), Image.Resampling.BOX))
    across, down = np.abs(np.diff(coarse[1:], axis=1)), np.abs(np.diff(coarse[:, 1:], axis=0))
    shaded = (np.minimum(across, down) > 1).mean()
    levels = np.convolve(np.bincount(patch.ravel()), [1, 1, 1])
    return bool(shaded > 0.3 and levels.max() < 0.6 * patch.size)


def _is_repeat(change: np.ndarray) -> bool:
    """A recorder's clock may run on over a frozen picture."""
    return bool(np.count_nonzero(change > _NOISE) < 0.005 * change.size)


def _is_sharp(lines: np.ndarray, depth: int) -> bool:
    """Whether an even surround meets the picture in a step, along the middle of a side, where a circle does."""
    if depth < 4:
        return False
    third = lines.shape[1] // 3
    near = lines[depth - 4 : depth + 3, third:-third]
    is_even = np.abs(near[0] - near[1]) <= _NOISE
    steps = np.abs(near[3:] - near[1:-2]).max(axis=0) >= _BORDER_STEP
    return bool((is_even & steps).mean() > 0.6)


def _is_flat(lines: np.ndarray, depth: int) -> bool:
    return depth >= 4 and np.ptp(lines[depth - 4 : depth - 2]) <= _NOISE


def _end_of_stillness(moving: np.ndarray, depth: int) -> int:
    """The depth at which a still panel, however busy, gives way abruptly to a moving picture; or 0."""
    first = depth + int((moving[depth:] > 0.3).argmax())
    is_abrupt = first > depth + 2 and len(moving) > first + 4 and moving[first + 1 : first + 4].min() > 0.5
    return first if is_abrupt and moving[depth : first - 1].mean() < 0.04 else 0

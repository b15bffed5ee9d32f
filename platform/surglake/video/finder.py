"""Finds the camera's picture in each frame of a video, and says when there is none.

It works on a grey thumbnail, which a JPEG yields without being decoded in full. An exported model takes a
copy of this file, so it imports only NumPy and Pillow. Stored models depend on its every decision.
"""

import io
import json
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
from PIL import Image

Box = tuple[int, int, int, int]
"""Left, top, right and bottom in pixels: the picture is `frame[top:bottom, left:right]`."""

_THUMBNAIL_CELLS = 3000
"""At least, and fewer than four times as many."""
_NOISE = 3
"""Grey levels that compression alone can add to a pixel of the thumbnail."""
_STEP = 8
"""Grey levels that it cannot."""
_STROKE, _BORDER_STEP = 10, 16
_THIN_MARGIN = 0.06
"""A frame with no more surround than this share, on every side, is left whole."""
_SHRINK_AFTER_FRAMES, _SHRINK_AFTER_S = 3, 1.5
_FROZEN_AFTER_S, _FIRST_HOLD_S = 2.5, 2.25
_REST_S, _REDRAWING_S = 0.9, 3.5
"""At a keyframe and just after, an encoder draws a resting picture a little differently."""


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
    scale = 1 << max(0, ((size[0] * size[1] // _THUMBNAIL_CELLS).bit_length() - 1) // 2)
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
    differed_s: float = 0.0
    """Later than `changed_s` if an encoder has since redrawn the same picture."""
    rested_s: float | None = None
    """When the picture last turned out to be the same as a second before, which no live one is."""
    holds_s: list[float] = field(default_factory=list)
    """How long the last two pictures stayed. A slow source repeats its frames without being frozen."""
    is_blank: bool = True
    grey: np.ndarray = field(default_factory=lambda: np.zeros((0, 0), np.int16))
    """The last frame that differed from the one before it."""

    def see(self, frame: bytes | Glance, time_s: float) -> View:
        seen = glance(frame) if isinstance(frame, bytes) else frame
        self.is_blank = seen.edges is None
        if seen.edges is None:
            return View(self._box(seen), False)
        if seen.size != self.size:
            self._start(seen, seen.edges, time_s)
            return View(self._box(seen), True)
        if not self.grey.size:  # It was saved without its picture, and cannot tell what has moved.
            self.grey, self.differed_s = seen.grey, time_s
            self._note_change(time_s)
        change = np.abs(seen.grey - self.grey)
        if not _is_repeat(inside := _within(change, seen.edges)):
            self.grey, self.differed_s = seen.grey, time_s
            was_resting = self.rested_s is not None and time_s - self.rested_s < _REDRAWING_S
            if not (was_resting and _is_rare(inside > _STEP)):
                self._follow(change > _NOISE, seen.edges, time_s)
                self._note_change(time_s)
        return View(self._box(seen), self.see_again(time_s))

    def see_again(self, time_s: float) -> bool:
        """`has_signal` for a sample that shows the last frame once more."""
        if self.is_blank:
            return False
        if time_s - self.differed_s > _REST_S:
            self.rested_s = time_s
        usual_s = min(self.holds_s, default=_FIRST_HOLD_S)
        # The slack keeps rounding from deciding, so that it does not matter when the video began.
        return time_s - self.changed_s < max(_FROZEN_AFTER_S, 2 * usual_s) + 1e-6

    def without_picture(self) -> Self:
        return replace(self, grey=np.zeros((0, 0), np.int16))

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

    def _note_change(self, time_s: float) -> None:
        self.holds_s = [*self.holds_s[-1:], time_s - self.changed_s]
        self.changed_s, self.rested_s = time_s, None

    def _start(self, seen: Glance, found: list[int], time_s: float) -> None:
        self.size, self.grey, self.changed_s, self.differed_s = seen.size, seen.grey, time_s, time_s
        self.borders, self.rested_s = [(0, 0, time_s)] * 4, None
        depths = []
        for side, depth in enumerate(_depths(found, seen.grey)):
            lines = _from_side(seen.grey, found, side)
            depths.append(depth if _is_sharp(lines, depth) else _end_of_flatness(lines, depth))
        self.edges = _depths(depths, seen.grey)

    def _follow(self, moved: np.ndarray, found: list[int], time_s: float) -> None:
        grey = self.grey
        depths = _depths(self.edges, grey)
        for side, depth in enumerate(_depths(found, grey)):
            lines, moving = _from_side(grey, found, side), _middle(_from_side(moved, found, side))
            now = depths[side]
            border = _end_of_stillness(lines, moving, now)
            # Panels and logos stay still, so only what moves can widen the box.
            widened = depth + np.flatnonzero(moving[depth:now].mean(axis=1) > 0.3)
            place, count, since_s = self.borders[side]
            if len(widened):
                depths[side], count = int(widened[0]), 0
            elif (depth := border or depth) > now + 2 and (border or _is_sharp(lines, depth)):
                if not count or abs(depth - place) > 1:
                    place, count, since_s = depth, 0, time_s
                place, count = min(place, depth), count + 1
                if count >= _SHRINK_AFTER_FRAMES and time_s - since_s >= _SHRINK_AFTER_S:
                    depths[side], count = place, 0
            elif count and moving[now : place - 1].mean() > 0.2:
                count = 0
            self.borders[side] = (place, count, since_s)
        left, top, right, bottom = edges = _depths(depths, grey)
        # Sides move one by one, so a picture that jumps across the frame could leave them crossed.
        self.edges = edges if min(right - left, bottom - top) >= 4 else found

    def _box(self, seen: Glance) -> Box:
        width, height = seen.size
        if seen.size != self.size:
            return 0, 0, width, height
        (left, top, right, bottom), scale = self.edges, seen.scale
        rows, columns = seen.grey.shape
        # A border falls anywhere in the outermost cell.
        left, top = (edge and edge * scale + scale // 2 for edge in (left, top))
        right = width if right == columns else right * scale - scale // 2
        bottom = height if bottom == rows else bottom * scale - scale // 2
        is_thin = max(left, width - right) <= _THIN_MARGIN * width
        if is_thin and max(top, height - bottom) <= _THIN_MARGIN * height:
            return 0, 0, width, height
        return left, top, right, bottom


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
    across, down = np.abs(grey[1:-1, 1:] - grey[1:-1, :-1]), np.abs(grey[1:, 1:-1] - grey[:-1, 1:-1])
    # Text and traces are thin strokes, with a steep slope on both sides.
    shaded = np.ones(grey.shape, bool)
    shaded[1:-1, 1:-1] = (
        np.maximum(np.minimum(across[:, 1:], across[:, :-1]), np.minimum(down[1:], down[:-1])) <= _STROKE
    )
    left, right = _busiest_run(grey.T, shaded.T)
    if right - left < 4:
        return None
    top, bottom = _busiest_run(grey[:, left:right], shaded[:, left:right])
    if bottom - top < 4:
        return None
    if bottom - top < len(grey):
        left, right = _busiest_run(grey[top:bottom].T, shaded[top:bottom].T)
    return _out_to_steps(grey, [left, top, right, bottom]) if right - left >= 4 else None


def _busiest_run(lines: np.ndarray, shaded: np.ndarray) -> tuple[int, int]:
    """A cell is blank if it has its line's usual level, or that of both its neighbours along the line."""
    uneven = np.abs(lines[:, 1:] - lines[:, :-1]) > 1
    noise = min(_NOISE, int(lines.max()) // 24)
    unusual = np.abs(lines[:, 1:-1] - _usual(lines)) > noise
    busy = (unusual & (uneven[:, 1:] | uneven[:, :-1]) & shaded[:, 1:-1]).sum(axis=1)
    most = np.sort(busy)[-1 - len(busy) // 10]
    runs = np.cumsum(busy <= 0.1 * most)
    inside = np.flatnonzero((runs == np.bincount(runs, busy).argmax()) & (busy > 0.35 * most))
    return (int(inside[0]), int(inside[-1]) + 1) if len(inside) else (0, 0)


def _out_to_steps(grey: np.ndarray, edges: list[int]) -> list[int]:
    """A picture's outermost lines may be plain. Take them in, if a step lies just beyond them."""
    depths = _depths(edges, grey)
    for side, depth in enumerate(depths):
        if depth:
            near = _middle(_from_side(grey, edges, side))[max(0, depth - 3) : depth + 1]
            is_step = (np.abs(near[1:] - near[:-1]) > _STEP).sum(axis=1) > 0.6 * near.shape[1]
            if is_step.any():
                depths[side] = depth - (len(is_step) - 1 - int(is_step.argmax()))
    return _depths(depths, grey)


def _is_natural(grey: np.ndarray, edges: list[int]) -> bool:
    """A scene is shaded in every direction. Bars are even along one, and captions stand on one flat level."""
    patch = _within(grey, edges)
    if min(patch.shape) < 0.2 * min(grey.shape) or patch.size < 0.03 * grey.size:
        return False
    # Averaging takes out the noise of an analogue source.
    coarse = np.asarray(Image.fromarray(patch.astype(np.float32)).resize((16, 16), Image.Resampling.BOX))
    contrast = float(np.ptp(coarse))
    if contrast < _STEP or _share(np.minimum(*_slopes(coarse)) > min(1, contrast / 60)) < 0.5:
        return False
    across, down = _slopes(patch)
    steepest = np.maximum(across, down)
    if _share((np.minimum(across, down) > 0) & (steepest <= 20)) < 0.2 or _share(steepest > 40) > 0.35:
        return False
    noise = min(_NOISE, int(contrast) // 24)
    return all(_share(np.abs(lines - _usual(lines)) <= noise) < 0.5 for lines in (patch, patch.T))


def _is_repeat(change: np.ndarray) -> bool:
    """A sensor's noise alters most cells a little. A recorder's clock may run on over a frozen picture."""
    return _share(change) < 0.3 and _is_rare(change > _NOISE)


def _is_sharp(lines: np.ndarray, depth: int) -> bool:
    """Whether an even surround meets the picture in a step."""
    if depth < 2:
        return False
    near = _middle(lines[max(0, depth - 3) : depth + 2])
    is_even = (np.abs(np.diff(near[:2], axis=1)) <= _NOISE).mean(axis=1).max() > 0.75
    return bool(is_even) and _has_step(near)


def _end_of_flatness(lines: np.ndarray, depth: int) -> int:
    """Just inside the last line of one level. Any further in, it may be a dark part of the picture."""
    outer = lines[:depth]
    flat = np.flatnonzero((np.abs(outer - _usual(outer)) <= 1).mean(axis=1) > 0.9)
    return int(flat[-1]) + 1 if len(flat) else 0


def _end_of_stillness(lines: np.ndarray, moving: np.ndarray, depth: int) -> int:
    """The depth at which a still panel, however busy, gives way abruptly to a moving picture; or 0."""
    shares = moving.mean(axis=1)
    first = depth + int((shares[depth:] > 0.4).argmax())
    if first <= depth + 2 or shares[first : first + 3].mean() < 0.5 or shares[depth : first - 1].mean() > 0.1:
        return 0
    return first if _has_step(_middle(lines[first - 2 : first + 2])) else 0


def _has_step(lines: np.ndarray) -> bool:
    return len(lines) > 2 and _share(np.abs(lines[2:] - lines[:-2]).max(axis=0) >= _BORDER_STEP) > 0.7


def _middle(lines: np.ndarray) -> np.ndarray:
    """The third of a side along which a circle, too, is close to its box."""
    third = lines.shape[1] // 3
    return lines[:, third:-third]


def _usual(lines: np.ndarray) -> np.ndarray:
    """Each line's median, several times sooner than `np.median` gives it."""
    return np.sort(lines.astype(np.int32, order="C"), axis=1)[:, lines.shape[1] // 2, None].astype(np.int16)


def _slopes(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.abs(cells[1:, 1:] - cells[1:, :-1]), np.abs(cells[1:, 1:] - cells[:-1, 1:])


def _share(cells: np.ndarray) -> float:
    return np.count_nonzero(cells) / cells.size


def _is_rare(cells: np.ndarray) -> bool:
    return _share(cells) < 0.005

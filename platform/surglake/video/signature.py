"""A few hundred bytes that stay nearly the same when a video is encoded again, and differ between videos.

A signature is the brightness of a 4 x 4 grid at 9 to 18 moments. Two are compared by how their cells change
over time, since what stays still, such as the scope's dark rim, is alike in every surgery.
"""

import io
import math
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np
from PIL import Image

_GRID = 4
_MOST_MOMENTS = 16
_NOISE = 2.0
"""In grey levels."""
_LEAST_STEPS = 6.5
"""A video that changes less often than this tells too little."""
SHORTEST_S = 8
"""A shorter one has fewer steps than that."""
_SAME = 0.85
_SAME_LENGTH_S = 2
"""How much longer or shorter an encoder may leave a video."""


def moments_s(duration_s: float) -> range:
    """Multiples of a power of two, fine enough to hold the moments of a copy that is a little shorter."""
    return range(0, math.ceil(duration_s), _step_s(duration_s - _SAME_LENGTH_S - 1))


def _step_s(duration_s: float) -> int:
    return 2 ** max(0, math.ceil(math.log2(max(duration_s, 1) / _MOST_MOMENTS)))


def sample_indices(duration_s: float, fps: float, count: int) -> list[int]:
    """Of the samples that are on screen at those moments."""
    return [min(int(time_s * fps + 1e-6), count - 1) for time_s in moments_s(duration_s)]


def sign(jpegs: Iterable[bytes]) -> bytes:
    cells = []
    for jpeg in jpegs:
        with Image.open(io.BytesIO(jpeg)) as image:
            image.draft("L", (64, 64))
            cells.append(image.convert("L").resize((_GRID, _GRID), Image.Resampling.BOX).tobytes())
    return b"".join(cells)


def likeness(first: bytes, second: bytes) -> float:
    """Of two signatures of the same moments: 1 for the same footage, about 0 for other or too little."""
    return float(_changes(first) @ _changes(second))


def are_alike(first: bytes, second: bytes) -> bool:
    return likeness(first, second) >= _SAME


class Gallery:
    """Signatures under names. A search compares only with videos of about the same length."""

    def __init__(self) -> None:
        self._shelves: dict[int, tuple[list[str], array[float]]] = defaultdict(lambda: ([], array("f")))

    def add(self, signature: bytes, duration_s: float, name: str) -> None:
        for shelf, changes in _shelved(signature, duration_s):
            if changes.any():
                self._shelves[shelf][0].append(name)
                self._shelves[shelf][1].frombytes(changes.tobytes())

    def find(self, signature: bytes, duration_s: float) -> str | None:
        for shelf, changes in _shelved(signature, duration_s):
            names, others = self._shelves[shelf]
            if names:
                found = np.frombuffer(others, np.float32).reshape(len(names), -1) @ changes
                if found.max() >= _SAME:
                    return names[found.argmax()]
        return None


def shelves(duration_s: float) -> range:
    """The whole seconds just under a video's length. A copy shares at least one of them."""
    return range(int(duration_s), max(int(duration_s) - _SAME_LENGTH_S - 1, 0), -1)


def _shelved(signature: bytes, duration_s: float) -> Iterator[tuple[int, np.ndarray]]:
    cells, own_step_s = np.frombuffer(signature, np.uint8).reshape(-1, _GRID**2), moments_s(duration_s).step
    for length_s in shelves(duration_s):
        wanted = [time_s // own_step_s for time_s in range(0, length_s, _step_s(length_s))]
        yield length_s, _changes(cells[wanted].tobytes())


def _changes(signature: bytes) -> np.ndarray:
    """From each moment to the next, as a vector of length 1; or zeros, if the picture hardly changes."""
    steps = np.diff(np.frombuffer(signature, np.uint8).reshape(-1, _GRID**2).astype(np.float32), axis=0)
    # Every step that is more than noise counts the same, so that one cut from black cannot decide.
    steps /= np.maximum(np.linalg.norm(steps, axis=1, keepdims=True), _NOISE * _GRID)
    weight = np.square(steps).sum()
    return steps.ravel() / np.sqrt(weight) if weight >= _LEAST_STEPS else np.zeros(steps.size, np.float32)

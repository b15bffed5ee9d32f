"""Run-length encoding: of phases along a video, and of classes along a mask's rows."""

from typing import NamedTuple

import numpy as np


class Runs(NamedTuple):
    """Run `i` holds `ids[i]` on positions `starts[i]:ends[i]`."""

    starts: np.ndarray
    ends: np.ndarray
    ids: np.ndarray

    @classmethod
    def of(cls, ids: np.ndarray, breaks: np.ndarray | slice = slice(0)) -> "Runs":
        """A run also starts at each position that `breaks` indexes."""
        begins = np.empty(len(ids) + 1, bool)
        np.not_equal(ids[1:], ids[:-1], out=begins[1:-1])
        begins[:-1][breaks] = begins[0] = begins[-1] = True
        bounds = np.flatnonzero(begins)
        return cls(bounds[:-1], bounds[1:], ids[bounds[:-1]])

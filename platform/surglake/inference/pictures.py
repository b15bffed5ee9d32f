"""Where the picture lies in a video's samples. Each view depends on the frames before it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from surglake.lake.samples import Stored
from surglake.prefetching import prefetched
from surglake.video.finder import Box, PictureFinder, View
from surglake_schemas.manifest import Manifest

_FRAMES_PER_READ = 256


def views_for(
    network: Manifest, jpegs: Sequence[bytes], views: Sequence[View] | None
) -> Sequence[View] | None:
    """None if `network` reads whole frames. Without `views`, the frames are a video's first samples."""
    if not network.finds_picture:
        return None
    finder = PictureFinder()
    return views or [finder.see(jpeg, index / network.sampling.fps) for index, jpeg in enumerate(jpegs)]


def boxes_of(views: Sequence[View] | None) -> list[Box] | None:
    return None if views is None else [view.box for view in views]


def view_columns(views: Sequence[View]) -> dict[str, Any]:
    """As a table that is made from the frames stores them."""
    return {"picture": [view.box for view in views], "has_signal": [view.has_signal for view in views]}


class FrameBatch(NamedTuple):
    jpegs: list[bytes]
    views: list[View] | None
    columns: dict[str, Any]
    """What a table that is made from these frames says of each: its time and its view."""


@dataclass(frozen=True)
class Pictures:
    """One video's stored frames, as a network reads them. Picklable, for workers."""

    frames: Stored
    are_cropped: bool
    found: np.ndarray | None = None
    """For each frame, its box and then `has_signal`."""

    def finder(self) -> PictureFinder:
        """For the video's first frame."""
        return PictureFinder()

    def located(self) -> "Pictures":
        """With every view found, which takes a pass over the frames."""
        if self.found is not None or not self.are_cropped:
            return self
        finder = self.finder()
        views = [
            finder.see(jpeg, time_s)
            for batch in prefetched(self.frames.batches(["jpeg", "time_s"], _FRAMES_PER_READ))
            for jpeg, time_s in zip(*batch.to_pydict().values(), strict=True)
        ]
        return replace(self, found=np.array([(*view.box, view.has_signal) for view in views], np.int32))

    def box(self, row: int) -> Box | None:
        """None for the whole frame. Only once `located`."""
        return self._view(row).box if self.are_cropped else None

    def batches(self, size: int, rows: range | None = None) -> Iterator[FrameBatch]:
        rows, located = rows or range(len(self.frames)), self.located()
        batches = self.frames.batches(["frame_index", "time_s", "jpeg"], size, rows.start, rows.stop)
        for first, batch in zip(rows[::size], batches, strict=True):
            columns, views = batch.to_pydict(), None
            if self.are_cropped:
                views = [located._view(row) for row in range(first, first + len(batch))]
                columns |= view_columns(views)
            yield FrameBatch(columns.pop("jpeg"), views, columns)

    def _view(self, row: int) -> View:
        assert self.found is not None
        left, top, right, bottom, has_signal = self.found[row].tolist()
        return View((left, top, right, bottom), bool(has_signal))

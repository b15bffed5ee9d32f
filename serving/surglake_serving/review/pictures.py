"""Stored frames as the page may show them."""

import time
from functools import lru_cache
from typing import NamedTuple

from surglake.lake import Lake
from surglake.lake.hiding import hiding_for, shown_frames
from surglake.reporting.stills import small_jpeg
from surglake.video.hiding import Hiding, is_black
from surglake_schemas.tables import FRAMES
from surglake_serving.review.samples import SampleReader

_HIDING_LIFE_S = 5
"""How long a new label, prediction or redaction may go unnoticed."""


class Picture(NamedTuple):
    jpeg: bytes
    is_hidden: bool


class Pictures:
    def __init__(self, lake: Lake, samples: SampleReader) -> None:
        self._samples = samples
        self._hiding = lru_cache(64)(
            lambda dataset, video_id, reveal, _period: hiding_for(lake, dataset, video_id, reveal=reveal)
        )

    def hiding(self, dataset: str, video_id: str, reveal: bool = False) -> Hiding:
        return self._hiding(dataset, video_id, reveal, time.monotonic() // _HIDING_LIFE_S)

    def frame(self, dataset: str, video_id: str, frame_index: int, reveal: bool) -> Picture | None:
        row = self._samples.row(FRAMES, dataset, video_id, None, frame_index, ["jpeg", "time_s"])
        if row is None:
            return None
        shown = self.hiding(dataset, video_id, reveal).jpeg(row["jpeg"], row["time_s"])
        return Picture(shown, not reveal and is_black(shown))

    def thumbnail(self, dataset: str, video_id: str) -> bytes | None:
        """From the middle: a recording's first frames are often black, or show the room."""
        frames = self._samples.stored(FRAMES, dataset, video_id)
        if frames is None:
            return None
        for share in (0.5, 0.4, 0.6, 0.25, 0.75):
            [shown] = shown_frames(frames, [int(share * len(frames))], self.hiding(dataset, video_id))
            if not is_black(shown):
                break
        return small_jpeg(shown)

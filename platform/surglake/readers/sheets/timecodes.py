"""Timecodes such as 00:04:12:15, whose last field counts frames at a rate that only the video gives.

Until then, the frames stand in the thousandths of the seconds, which keeps timecodes in order.
"""

import math
import re
from collections.abc import Iterable
from dataclasses import replace

from surglake.readers.records import Annotation, Timecode
from surglake_schemas.errors import SurglakeError

_TIMECODE = re.compile(r"(\d\d?)[:;]([0-5]\d)[:;]([0-5]\d)([:;])(\d\d)")


def find_timecode(cells: Iterable[str]) -> Timecode | None:
    """None if no cell counts any frames: whole seconds need no rate."""
    matches = [match for cell in cells if len(cell) >= 10 and (match := _TIMECODE.fullmatch(cell))]
    highest = max((int(match[5]) for match in matches), default=0)
    return Timecode(highest, any(match[4] == ";" for match in matches)) if highest else None


def packed(cell: str) -> str:
    match = _TIMECODE.fullmatch(cell)
    return f"{match[1]}:{match[2]}:{match[3]}.0{match[5]}" if match else cell


def unpacked(annotation: Annotation, fps: float | None) -> Annotation:
    """In seconds. An end one frame before the next start was meant as included."""
    if (timecode := annotation.timecode) is None:
        return annotation
    if fps is None or timecode.highest_frame >= round(fps):
        raise SurglakeError(
            f"the timecodes in {annotation.file} count up to frame {timecode.highest_frame} of a second: "
            "give their rate with the option `source_fps`"
        )
    nominal = round(fps)
    # At 29.97 fps, timecode counts 30 frames a second. It runs slow, unless it drops numbers to keep up.
    true_fps = nominal / 1.001 if timecode.drops_frames or abs(fps * 1.001 - nominal) < 0.005 else nominal

    def frame(value: float) -> float:
        if value == math.inf:
            return value
        seconds, frames = divmod(round(value * 1000), 1000)
        dropped = nominal // 15 * (seconds // 60 - seconds // 600) if timecode.drops_frames else 0
        return seconds * nominal + frames - dropped

    starts = {frame(interval.start_s) for interval in annotation.intervals}

    def end_frame(value: float) -> float:
        number = frame(value)
        return number + 1 if number not in starts and number + 1 in starts else number

    intervals, spans = (
        tuple(
            i._replace(start_s=frame(i.start_s) / true_fps, end_s=end_frame(i.end_s) / true_fps) for i in part
        )
        for part in (annotation.intervals, annotation.spans)
    )
    return replace(annotation, intervals=intervals, spans=spans, timecode=None)

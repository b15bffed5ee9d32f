"""A copy of a video with the phase, the confidence and a ribbon under the picture."""

import shutil
import tempfile
from fractions import Fraction
from functools import lru_cache

import av
import numpy as np
from matplotlib import get_data_path
from PIL import Image, ImageDraw, ImageFont

from surglake.reporting.captions import byline, certainty, clock
from surglake.reporting.palette import FOOTAGE_STYLES, phase_colour
from surglake.storage import Location
from surglake.timeline import Timeline
from surglake.video import probe, sample_frames
from surglake.video.hiding import NOTHING, Hiding

MAX_FPS = 30
_MIN_WIDTH_PX = 480
_MARK = "Phase overlay by surglake"
_BACKGROUND = (11, 17, 23)


def is_overlay(video: Location) -> bool:
    """Only such a file may be overwritten: any other could be someone's only copy of a recording."""
    try:
        with video.open() as file, av.open(file, metadata_errors="replace") as container:
            return container.metadata.get("comment") == _MARK
    except av.FFmpegError:
        return False


def write_overlay(timeline: Timeline, video: Location, target: Location, reveal: bool = False) -> None:
    """H.264 at the source's size and rate, up to `MAX_FPS`. Its sound and tags are not copied."""
    info = probe(video)
    rate = Fraction(min(max(info.native_fps, timeline.fps), MAX_FPS)).limit_denominator(1001)
    # H.264 in 4:2:0 needs even sides.
    width, top = max(_MIN_WIDTH_PX, info.width + info.width % 2), info.height + info.height % 2
    banner = _Banner(timeline, width, info.duration_s)
    canvas = np.full((top + banner.height, width, 3), _BACKGROUND, np.uint8)
    left = (width - info.width) // 2
    hiding = NOTHING if reveal else Hiding.of(timeline)
    draw = lru_cache(1)(banner.draw)
    with tempfile.NamedTemporaryFile(suffix=".mp4") as scratch:
        with av.open(scratch.name, "w", options={"movflags": "+faststart"}) as container:
            container.metadata["comment"] = _MARK
            stream = container.add_stream("libx264", rate, options={"preset": "veryfast", "crf": "21"})
            stream.height, stream.width, stream.pix_fmt = len(canvas), width, "yuv420p"
            stream.codec_context.colorspace = 6  # BT.601, as converted below; players assume 709 for HD.
            for _, time_s, rgb in sample_frames(video, float(rate)):
                canvas[: info.height, left : left + info.width] = hiding.rgb(rgb, time_s)
                canvas[top:] = draw(max(0, int(np.searchsorted(timeline.times_s, time_s + 1e-6)) - 1))
                container.mux(stream.encode(av.VideoFrame.from_ndarray(canvas, "rgb24")))
            container.mux(stream.encode())
        with target.create() as file, open(scratch.name, "rb") as finished:
            shutil.copyfileobj(finished, file)


class _Banner:
    def __init__(self, timeline: Timeline, width: int, duration_s: float) -> None:
        self._timeline = timeline
        self._unit = unit = 2 * round(width / 240)
        self._px_per_s = (width - 2 * unit) / duration_s
        self.height = 10 * unit
        font = f"{get_data_path()}/fonts/ttf/DejaVuSans.ttf"
        self._large, self._small = ImageFont.truetype(font, 3 * unit), ImageFont.truetype(font, 2 * unit)
        self._base = Image.new("RGB", (width, self.height), _BACKGROUND)
        pen = ImageDraw.Draw(self._base)
        for start_s, end_s, name, _ in timeline.segments():
            box = (self._x(start_s), 5 * unit, self._x(min(end_s, max(start_s, duration_s))), 7 * unit)
            pen.rectangle(box, phase_colour(timeline.phases.index(name)))
        for start_s, end_s, kind, _ in timeline.footage_segments():
            style = FOOTAGE_STYLES[kind]
            top, end_s = (7 - 2 * style.height) * unit, min(end_s, max(start_s, duration_s))
            pen.rectangle((self._x(start_s), top, self._x(end_s), 7 * unit), style.colour)
        pen.text((unit, 8.5 * unit), byline(timeline), "#b5c0cb", self._small, "lm")

    def _x(self, time_s: float) -> float:
        return self._unit + time_s * self._px_per_s

    def draw(self, index: int) -> np.ndarray:
        image, unit = self._base.copy(), self._unit
        [sample] = self._timeline[index : index + 1].samples()
        time_s, confidence = sample["time_s"], sample["confidence"]
        pen, right = ImageDraw.Draw(image), image.width - unit
        if sample["phase"] is not None:
            colour = phase_colour(self._timeline.phase_ids[index])
            pen.rectangle((unit, 1.5 * unit, 3 * unit, 3.5 * unit), colour)
            pen.text((4 * unit, 2.5 * unit), " ".join(sample["phase"].split()), "white", self._large, "lm")
        pen.text(
            (right, 2.5 * unit), certainty(confidence, sample.get("footage")), "white", self._large, "rm"
        )
        pen.text((right, 8.5 * unit), clock(time_s), "#b5c0cb", self._small, "rm")
        pen.line((self._x(time_s), 4.5 * unit, self._x(time_s), 7.4 * unit), "white", unit // 2)
        return np.asarray(image)

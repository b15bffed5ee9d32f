"""A stretch of a surgery as an MP4 of its own: every frame at its own time, with no sound and no tags."""

import math
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from fractions import Fraction
from itertools import chain
from typing import NamedTuple

import av
import numpy as np

from surglake.prefetching import map_ahead
from surglake.storage import Location
from surglake.video.container import open_video
from surglake.video.dense import MAX_DAMAGE_S, timed_frames
from surglake.video.grid import ROUNDING_S
from surglake.video.pictures import Rgb
from surglake.video.probing import probe
from surglake_schemas.errors import SurglakeError

_TICKS_PER_S = 360_000
"""Every usual rate, 23.976 and 29.97 included, gives a frame a whole number of these."""
_RUN_UP_S = 2 * MAX_DAMAGE_S
"""Decoding begins this early, so that the picture has settled after a doubtful keyframe."""
_HIDING_THREADS = min(4, os.cpu_count() or 1)

Shown = Callable[[Rgb, float], Rgb]
"""From a frame and its time in the surgery to what a viewer may see of it."""


class NativeFrame(NamedTuple):
    start_s: float
    end_s: float
    rgb: Rgb


class Cut(NamedTuple):
    frames: int
    duration_s: float
    """Less than was asked for if the surgery ends sooner."""


def _native_frames(files: Sequence[Location], start_s: float, end_s: float) -> Iterator[NativeFrame]:
    """The frames that are on screen from `start_s` up to, but not at, `end_s`. `files` play in turn."""
    offset_s = 0.0
    for position, file in enumerate(files, 1):
        next_s = offset_s + probe(file).duration_s if position < len(files) else math.inf
        if start_s + ROUNDING_S < next_s and offset_s < end_s - ROUNDING_S:
            for frame in _frames_of(file, start_s - offset_s, end_s - offset_s):
                yield NativeFrame(offset_s + frame.start_s, offset_s + frame.end_s, frame.rgb)
        offset_s = next_s


def _frames_of(file: Location, start_s: float, end_s: float) -> Iterator[NativeFrame]:
    with open_video(file) as video:

        def with_the_end() -> Iterator[tuple[float, av.VideoFrame | None]]:
            yield from timed_frames(video, start_s - _RUN_UP_S, lambda _: None)
            yield video.time_s(video.end), None

        held_s, held = -math.inf, None
        for time_s, frame in with_the_end():
            if held is not None and time_s > max(start_s, held_s, 0.0) + ROUNDING_S:
                yield NativeFrame(held_s, time_s, video.display.rgb(held))
            if time_s >= end_s - ROUNDING_S:
                return
            held_s, held = max(time_s, held_s), frame


def cut_clip(
    files: Sequence[Location], start_s: float, end_s: float, target: Location, *, shown: Shown | None = None
) -> Cut:
    """Write H.264 whose time 0 is `start_s`. `shown` is called on several threads."""

    def as_shown(frame: NativeFrame) -> NativeFrame:
        rgb = frame.rgb if shown is None else shown(frame.rgb, frame.start_s)
        return frame._replace(rgb=_with_even_sides(rgb))

    frames = map_ahead(as_shown, _native_frames(files, start_s, end_s), _HIDING_THREADS)
    with closing(frames), tempfile.NamedTemporaryFile(suffix=".mp4") as scratch:  # type: ignore[type-var]
        if end_s - start_s <= ROUNDING_S or (first := next(frames, None)) is None:
            raise SurglakeError(f"The video has no frame from {start_s:g} s to {end_s:g} s")
        options = {"movflags": "+faststart", "fflags": "+bitexact", "movie_timescale": str(_TICKS_PER_S)}
        with av.open(scratch.name, "w", options=options) as container:
            stream = _add_stream(container, first)
            lengths: dict[int, int] = {}

            def mux(picture: av.VideoFrame | None) -> None:
                for packet in stream.encode(picture):
                    packet.duration = lengths.pop(packet.pts or 0)
                    container.mux(packet)

            count = ticks = 0
            for frame in chain([first], frames):
                picture = av.VideoFrame.from_numpy_buffer(frame.rgb, "rgb24")
                picture.pts, picture.time_base = ticks, Fraction(1, _TICKS_PER_S)
                lengths[ticks] = max(1, round((min(frame.end_s, end_s) - start_s) * _TICKS_PER_S) - ticks)
                count, ticks = count + 1, ticks + lengths[ticks]
                mux(picture)
            mux(None)
        with target.create() as file, open(scratch.name, "rb") as finished:
            shutil.copyfileobj(finished, file)
    return Cut(count, ticks / _TICKS_PER_S)


def _add_stream(container: av.container.OutputContainer, first: NativeFrame) -> av.VideoStream:
    # The rate only guides the encoder's choice of quality, as every frame brings its own time.
    rate = Fraction(min(max(1 / (first.end_s - first.start_s), 1), 240)).limit_denominator(1001)
    # An MP4's lengths go by decoding order, so reordered frames would blur a cut's first and last.
    stream = container.add_stream("libx264", rate, options={"preset": "veryfast", "crf": "18", "bf": "0"})
    stream.thread_type = "FRAME"  # PyAV's default, slices, makes each frame wait for the one before.
    stream.height, stream.width = first.rgb.shape[:2]
    stream.pix_fmt = "yuv420p"
    stream.time_base = stream.codec_context.time_base = Fraction(1, _TICKS_PER_S)
    stream.codec_context.colorspace = 6  # BT.601, as PyAV converts; players assume 709 for HD.
    return stream


def _with_even_sides(rgb: Rgb) -> Rgb:
    """H.264 in 4:2:0 needs them."""
    rows, columns = rgb.shape[0] % 2, rgb.shape[1] % 2
    return np.pad(rgb, ((0, rows), (0, columns), (0, 0)), "edge") if rows or columns else rgb

"""A video's samples, as pixels or as JPEG. Memory does not grow with its length."""

import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

import av

from surglake.storage import Location
from surglake.video.container import VideoFile, open_video
from surglake.video.dense import decode_densely
from surglake.video.grid import first_sample_from
from surglake.video.pictures import Rgb, encode_image
from surglake.video.sparse import IrregularStream, decode_sparsely
from surglake_schemas.settings.base import Sampling

EVERY_SAMPLE = range(sys.maxsize)


class Sample(NamedTuple):
    frame_index: int
    time_s: float
    rgb: Rgb


class JpegSample(NamedTuple):
    frame_index: int
    time_s: float
    jpeg: bytes


def sample_frames(source: Location, fps: float, samples: range = EVERY_SAMPLE) -> Iterator[Sample]:
    """Upright frames at full size, in order, with the pixels of a full decode."""
    with open_video(source) as video:
        for covered, frame in _decode(video, fps, samples, 0.0, lambda _: None):
            rgb = video.display.rgb(frame)
            yield from (Sample(index, index / fps, rgb) for index in covered)


def sample_jpegs(
    source: Location,
    sampling: Sampling,
    samples: range = EVERY_SAMPLE,
    offset_s: float = 0.0,
    on_damage: Callable[[float], None] = lambda _: None,
    tone_map: bool = True,
) -> Iterator[JpegSample]:
    """`encode_frame` of each sample. `offset_s` is where the file starts in a surgery of several files."""
    with open_video(source) as video:
        for covered, frame in _decode(video, sampling.fps, samples, offset_s, on_damage):
            jpeg = encode_image(video.display.image(frame, tone_map), sampling)
            yield from (JpegSample(index, index / sampling.fps, jpeg) for index in covered)


def _decode(
    video: VideoFile, fps: float, samples: range, offset_s: float, on_damage: Callable[[float], None]
) -> Iterator[tuple[range, av.VideoFrame]]:
    samples = range(max(samples.start, first_sample_from(offset_s, fps)), samples.stop)
    if video.has_true_times:
        with suppress(IrregularStream):
            for covered, frame in decode_sparsely(video, fps, samples, offset_s):
                yield covered, frame
                samples = range(covered.stop, samples.stop)
            return
    yield from decode_densely(video, fps, samples, offset_s, on_damage)

"""A file, camera or network feed as the samples that a model needs. No other frame is encoded or sent."""

import logging
import re
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from queue import Queue
from threading import Event, Thread

import av

from surglake.inference.stream_state import Clock
from surglake.storage import Location
from surglake.video import sample_jpegs
from surglake.video.pictures import Display, encode_image
from surglake_schemas.errors import SurglakeError
from surglake_schemas.settings.base import Sampling

TimedJpeg = tuple[bytes, float]
FEED_SCHEMES = ("rtsp", "rtsps", "rtmp", "rtmps", "srt", "udp", "tcp", "http", "https")
RECONNECT_FOR_S = 60
_SILENT_FOR_S = 10
_CLOCK_JUMP_S = 10
_BUFFERED_SAMPLES = 60
_log = logging.getLogger("surglake.serving")


def is_live(source: str) -> bool:
    return (
        source.isdecimal()
        or source.startswith("/dev/video")
        or source.partition("://")[0].lower() in FEED_SCHEMES
    )


def file_samples(video: Location, sampling: Sampling, speed: float) -> Iterator[TimedJpeg]:
    """At `speed` times real time; 0 does not wait."""
    started_at = time.monotonic()
    for sample in sample_jpegs(video, sampling):
        if speed:
            time.sleep(max(0.0, started_at + sample.time_s / speed - time.monotonic()))
        yield sample.jpeg, sample.time_s


def live_samples(
    source: str, sampling: Sampling, reconnect_for_s: float = RECONNECT_FOR_S
) -> Iterator[TimedJpeg]:
    """Read by a thread of its own, so that the feed is not dropped while the server is slow."""
    samples: Queue[TimedJpeg | Exception] = Queue(_BUFFERED_SAMPLES)
    stopped = Event()

    def read() -> None:
        try:
            for sample in _sampled(_frames(source, reconnect_for_s), sampling):
                if stopped.is_set():
                    return
                if samples.full():
                    _log.warning("The server is %d samples behind: one is skipped", _BUFFERED_SAMPLES)
                else:
                    samples.put(sample)
        except Exception as error:
            samples.put(error)

    Thread(target=read, daemon=True).start()
    try:
        while not isinstance(sample := samples.get(), Exception):
            yield sample
        raise sample
    finally:
        stopped.set()


def _sampled(
    frames: Iterator[tuple[av.VideoFrame, Display, float]], sampling: Sampling
) -> Iterator[TimedJpeg]:
    clock, on_screen = Clock(sampling.fps), None
    for frame, display, time_s in frames:
        if settled := clock.advance(time_s):
            clock, held, own = settled
            for shown, samples in ((on_screen, held), ((frame, display), own)):
                if shown and samples:
                    # The server holds a frame until the next, so its first sample is enough.
                    yield encode_image(shown[1].image(shown[0]), sampling), samples[0] / sampling.fps
            on_screen = frame, display


def _frames(source: str, reconnect_for_s: float) -> Iterator[tuple[av.VideoFrame, Display, float]]:
    """On one clock: where the feed's own restarts or jumps, the time that has really passed counts."""
    name = re.sub(r"://.*@", "://", source).partition("?")[0]  # An address may hold a password.
    time_s, offset_s, seen_at = 0.0, 0.0, None
    while True:
        why, is_new = "it ended", True
        try:
            with _open(source) as container:
                if not container.streams.video:
                    raise SurglakeError(f"{name} has no video stream")
                if container.duration:
                    raise SurglakeError(
                        f"{name} is a recording, not a live feed: download it and give its path"
                    )
                stream = container.streams.video[0]
                for frame in _decoded(container.demux(stream)):
                    now = time.monotonic()
                    stamp_s = now if frame.time is None else frame.time
                    if is_new or not -1 < stamp_s + offset_s - time_s < _CLOCK_JUMP_S:
                        offset_s = (0.0 if seen_at is None else time_s + now - seen_at) - stamp_s
                        display, is_new = Display.of(frame, stream.sample_aspect_ratio), False
                    time_s, seen_at = stamp_s + offset_s, now
                    yield frame, display, time_s
        except av.FFmpegError as error:
            why = error.strerror or "an error"
        if seen_at is None or time.monotonic() - seen_at >= reconnect_for_s:
            raise SurglakeError(f"No video comes from {name}: {why}")
        _log.warning("Reconnecting to %s: %s", name, why)
        time.sleep(1)


def _decoded(packets: Iterator[av.Packet]) -> Iterator[av.VideoFrame]:
    for packet in packets:
        with suppress(av.InvalidDataError):  # A lost packet; the picture mends at the next keyframe.
            yield from packet.decode()


def _open(source: str) -> av.container.InputContainer:
    if "://" in source:
        return av.open(source, "r", container_options={"rtsp_transport": "tcp"}, timeout=_SILENT_FOR_S)
    if sys.platform == "darwin":
        return av.open(source, "r", format="avfoundation", container_options={"framerate": "30"})
    return av.open(f"/dev/video{source}" if source.isdecimal() else source, "r", format="v4l2")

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
import xxhash

from surglake.inference.stream_state import Clock
from surglake.storage import Location
from surglake.video import sample_jpegs
from surglake.video.pictures import Display, encode_image
from surglake.video.sampling import EVERY_SAMPLE
from surglake_schemas.errors import SurglakeError
from surglake_schemas.records import fingerprint
from surglake_schemas.settings.base import Sampling

TimedJpeg = tuple[bytes, float]
FEED_SCHEMES = ("rtsp", "rtsps", "rtmp", "rtmps", "srt", "udp", "tcp", "http", "https")
RECONNECT_FOR_S = 60
_SILENT_FOR_S = 10
_CLOCK_JUMP_S = 10
_BUFFERED_SAMPLES = 60
_KEY_BYTES = 1 << 20
_log = logging.getLogger("surglake.serving")


def is_live(source: str) -> bool:
    return (
        source.isdecimal()
        or source.startswith("/dev/video")
        or source.partition("://")[0].lower() in FEED_SCHEMES
    )


def source_key(source: str | Location) -> str:
    """Tells cameras and files apart for the server, without giving it a file's name or a password."""
    if isinstance(source, Location):
        with source.open() as file:
            return fingerprint(source.stat().size, xxhash.xxh3_128_hexdigest(file.read(_KEY_BYTES)))
    return fingerprint(_shown(source))


def file_samples(
    video: Location, sampling: Sampling, speed: float, after_s: float | None = None, tone_map: bool = True
) -> Iterator[TimedJpeg]:
    """At `speed` times real time; 0 does not wait."""
    first = 0 if after_s is None else round(after_s * sampling.fps) + 1
    started_at = time.monotonic()
    for sample in sample_jpegs(video, sampling, EVERY_SAMPLE[first:], tone_map=tone_map):
        if speed:
            due_at = started_at + (sample.time_s - first / sampling.fps) / speed
            time.sleep(max(0.0, due_at - time.monotonic()))
        yield sample.jpeg, sample.time_s


def live_samples(
    source: str, sampling: Sampling, reconnect_for_s: float = RECONNECT_FOR_S, tone_map: bool = True
) -> Iterator[TimedJpeg]:
    """Read by a thread of its own, so that the feed is not dropped while the server is slow."""
    samples: Queue[TimedJpeg | Exception] = Queue(_BUFFERED_SAMPLES)
    stopped = Event()

    def read() -> None:
        try:
            for sample in _sampled(_frames(source, reconnect_for_s), sampling, tone_map):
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
    frames: Iterator[tuple[av.VideoFrame, Display, float]], sampling: Sampling, tone_map: bool
) -> Iterator[TimedJpeg]:
    clock, on_screen = Clock(sampling.fps), None
    for frame, display, time_s in frames:
        if settled := clock.advance(time_s):
            clock, held, own = settled
            for shown, samples in ((on_screen, held), ((frame, display), own)):
                if shown and samples:
                    # The server holds a frame until the next, so its first sample is enough.
                    yield (
                        encode_image(shown[1].image(shown[0], tone_map), sampling),
                        samples[0] / sampling.fps,
                    )
            on_screen = frame, display


def _frames(source: str, reconnect_for_s: float) -> Iterator[tuple[av.VideoFrame, Display, float]]:
    """On one clock: where the feed's own restarts or jumps, the time that has really passed counts."""
    name = _shown(source)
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
            is_garbled = isinstance(error, ValueError)
            why = "what it sends cannot be read as video" if is_garbled else error.strerror or "an error"
        if seen_at is None or time.monotonic() - seen_at >= reconnect_for_s:
            raise SurglakeError(f"No video comes from {name}: {why}")
        _log.warning("Reconnecting to %s: %s", name, why)
        time.sleep(1)


def _shown(source: str) -> str:
    """An address may hold a password."""
    return re.sub(r"://.*@", "://", source).partition("?")[0]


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

"""An open video file: its packets, on a clock that starts at the first shown frame and never jumps."""

import os
import re
import statistics
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from itertools import chain, islice, pairwise
from threading import Lock

import av
from av.container import InputContainer
from av.stream import Discard, Disposition

from surglake.heap import release_freed_memory
from surglake.storage import Location
from surglake.video.dicom import DicomStream, NotDicomVideo, is_dicom
from surglake.video.pictures import MAX_PIXELS, Display
from surglake_schemas.errors import SurglakeError

MAX_DURATION_S = 48 * 3600
_HEAD_PACKETS = 64
_CLOCK_JUMP_S = 10
_REAL_GAP_S = 0.5
_INDEXING = Lock()
"""Building an MP4's index takes twice the memory that it keeps, so threads take turns."""
_LARGE_INDEX_FRAMES = 50_000
_OPTIONS = {
    # Playlists and scripts also count as video to FFmpeg, and would make it open other files and addresses.
    "format_whitelist": "mov,matroska,avi,mpegts,mpeg,mxf,asf,flv,dv,ogg,h264,hevc,m4v,mpegvideo,ivf",
    "protocol_whitelist": "file",
}


class VideoError(SurglakeError):
    """The file cannot be read as video."""

    def __init__(self, name: str, problem: str) -> None:
        super().__init__(name, problem)
        self.name, self.problem = name, problem

    def __str__(self) -> str:
        return f"{self.name} {self.problem}"


class VideoFile:
    """Made by `open_video`. Packet and frame timestamps are in ticks; `time_s` converts them."""

    def __init__(self, source: Location, resources: ExitStack) -> None:
        self.source, self._resources = source, resources
        self._open()
        self._head: list[av.Packet] = list(islice(self._unread, _HEAD_PACKETS))
        self.format = self._container.format.name.split(",")[0]
        self.tick_s = float(self.stream.time_base or 0)
        # These formats keep decoding times, or few times at all, and FFmpeg guesses the rest badly.
        self._stores_pts = self.format not in ("avi", "asf", "mpeg") or not self.decoder.has_b_frames
        self.has_true_times = self._has_true_times()
        """Whether each packet's stamp is its own frame's. If not, only the set of stamps is right."""
        self.is_seekable = self.format in ("mov", "matroska") and self.has_true_times
        stamps = sorted({stamp for packet in self._head if (stamp := self._stamp(packet)) is not None})
        self.step = self._usual_step(stamps)
        first = self._first_frame()
        self.display = Display.of(first, self.stream.sample_aspect_ratio)
        self.origin = first.pts if self.has_true_times and first.pts is not None else min(stamps, default=0)
        self.end = self.origin
        """The end of the latest frame that `packets` has passed."""

    @property
    def decoder(self) -> av.VideoCodecContext:
        return self.stream.codec_context

    @property
    def stated_duration_s(self) -> float:
        """By the header, which each format keeps in another place; 0 if it does not say."""
        if self.format == "avi":  # FFmpeg shortens the stream's duration to fit a file that was cut off.
            return self.stream.frames * self.tick_s
        if self.stream.duration:
            return self.stream.duration * self.tick_s
        # The file's own length may be that of a longer sound track.
        end_s = (self._container.duration or 0) / av.time_base
        if tag := re.fullmatch(r"(\d+):(\d+):(\d+\.?\d*)", self.stream.metadata.get("DURATION", "")):
            end_s = min(end_s, 3600 * int(tag[1]) + 60 * int(tag[2]) + float(tag[3]))
        elif len(self._container.streams) > 1:
            return 0.0
        return max(0.0, end_s - self.origin * self.tick_s)

    def time_s(self, ticks: int) -> float:
        return (ticks - self.origin) * self.tick_s

    def packets(self, from_s: float = 0.0) -> Iterator[av.Packet]:
        """In decoding order, each with a `pts`, from a keyframe at or before `from_s` to the end."""
        latest = self.end = self.origin
        limit = self.origin + MAX_DURATION_S / self.tick_s
        for packet in self._on_one_clock(self._packets_from(from_s)):
            pts = packet.pts or 0
            if pts >= latest and not packet.is_discard:
                if pts > limit:
                    raise VideoError(
                        self.source.name, f"runs past the limit of {MAX_DURATION_S // 3600} hours"
                    )
                stated = packet.duration or 0
                latest, self.end = pts, pts + (stated if 2 * stated >= self.step else self.step)
            yield packet

    def _open(self) -> None:
        self._resources.close()
        # Paths are UTF-8 everywhere else, whatever the locale that PyAV would encode them in.
        path = os.fsdecode(self.source.path.encode())
        file, options = self._resources.enter_context(self.source.open()), _OPTIONS
        if is_dicom(file):
            file = DicomStream(file)
            options = options | ({"framerate": f"{file.fps:.6g}"} if file.fps else {})
        elif self.source.is_local:
            file = path
        with _INDEXING if self.source.is_local else nullcontext():
            self._container = self._resources.enter_context(
                av.open(file, "r", container_options=options, metadata_errors="ignore", buffer_size=1 << 20)
            )
        videos = [s for s in self._container.streams.video if not s.disposition & Disposition.attached_pic]
        if not videos:
            raise VideoError(self.source.name, "has no video stream")
        self.stream = videos[0]
        if self.stream.frames > _LARGE_INDEX_FRAMES:
            release_freed_memory()  # Each thread's heap would keep what building the index took.
        if self.stream.codec_context is None:
            raise VideoError(self.source.name, "uses a video codec that FFmpeg cannot decode")
        for other in self._container.streams:
            if other.index != self.stream.index:
                other.discard = Discard.all
        self.decoder.thread_count = 1
        self.decoder.options = {"max_pixels": str(MAX_PIXELS)}
        self._head = []
        self._unread: Iterator[av.Packet] = _demux(self._container, self.stream)
        self._is_at_start = True

    def _stamp(self, packet: av.Packet) -> int | None:
        return packet.pts if self._stores_pts and packet.pts is not None else packet.dts

    def _has_true_times(self) -> bool:
        stamps = [packet.pts for packet in self._head if packet.pts is not None]
        if not self._stores_pts or len(stamps) < len(self._head):
            return False
        # A stream copied without its timestamps has reordered frames under stamps that only count up.
        may_reorder = self.decoder.has_b_frames and self.decoder.name in ("h264", "hevc", "mpeg4")
        return not (may_reorder and stamps == sorted(stamps))

    def _usual_step(self, stamps: list[int]) -> int:
        if len(stamps) > 1:
            return statistics.median_low(later - earlier for earlier, later in pairwise(stamps))
        rate = self.decoder.framerate or self.stream.guessed_rate or 25
        return max(1, round(1 / (rate * self.tick_s)))

    def _first_frame(self) -> av.VideoFrame:
        def remembered() -> Iterator[av.Packet]:
            for packet in islice(self._unread, 20 * _HEAD_PACKETS):
                self._head.append(packet)
                yield packet

        for packet in chain(self._head.copy(), remembered(), [None]):
            with suppress(av.FFmpegError):
                for frame in self.decoder.decode(packet):
                    return frame
        raise VideoError(self.source.name, "has no frame that can be decoded")

    def _packets_from(self, from_s: float) -> Iterator[av.Packet]:
        self.decoder.flush_buffers()
        margin_s = 0.0
        while self.is_seekable and from_s > margin_s:
            self._is_at_start = False
            self._container.seek(self.origin + int((from_s - margin_s) / self.tick_s), stream=self.stream)
            packets = _demux(self._container, self.stream)
            first = next(packets, None)
            if first and first.is_keyframe and first.pts is not None and self.time_s(first.pts) <= from_s:
                return chain([first], packets)
            margin_s = 4 * margin_s + 1  # Indexes go by decoding time, so a seek can land late.
        if not self._is_at_start:
            self._open()
        self._is_at_start = False
        return chain(self._head, self._unread)

    def _on_one_clock(self, packets: Iterator[av.Packet]) -> Iterator[av.Packet]:
        """Fill in missing stamps, and close the jumps that a restarted or spliced broadcast stream has."""
        may_jump = self.format in ("mpegts", "mpeg")
        # A program stream stamps only some frames, so its clock is followed only across real gaps.
        slack = _REAL_GAP_S / self.tick_s if self.format == "mpeg" else 0
        offset, latest, length, last_dts = 0, self.origin - self.step, self.step, None
        for packet in packets:
            stamp = self._stamp(packet)
            if may_jump and stamp is not None and (dts := packet.dts) is not None:
                if (
                    last_dts is not None
                    and not -self.step - slack <= dts - last_dts <= _CLOCK_JUMP_S / self.tick_s
                ):
                    offset = latest + self.step - stamp
                last_dts = dts
            if stamp is None or (not self._stores_pts and stamp + offset <= latest + slack):
                packet.pts = latest + length
            else:
                packet.pts = stamp + offset
            latest, length = max(latest, packet.pts), (packet.duration if slack else 0) or self.step
            yield packet


def _demux(container: InputContainer, stream: av.VideoStream) -> Iterator[av.Packet]:
    with suppress(av.InvalidDataError):  # A recording that was cut off ends in a broken packet.
        yield from (packet for packet in container.demux(stream) if packet.size)


@contextmanager
def open_video(source: Location) -> Iterator[VideoFile]:
    """FFmpeg's errors leave the block as a `VideoError` that names the file."""
    try:
        with ExitStack() as resources:
            yield VideoFile(source, resources)
    except FileNotFoundError as error:
        raise SurglakeError(f"There is no video {source}") from error
    except NotDicomVideo as error:
        raise VideoError(source.name, str(error)) from None
    except av.FFmpegError as error:
        raise VideoError(source.name, f"cannot be read as video: {_cause(source, error)}") from error


def _cause(source: Location, error: av.FFmpegError) -> str:
    """FFmpeg has only "Invalid argument" and the like for a file that it does not understand."""
    if not isinstance(error, ValueError | EOFError):
        return error.strerror or "an unknown error"
    with source.open() as file:
        head = file.read(8)
    if not head:
        return "the file is empty"
    if head[4:] == b"ftyp":
        return "it is damaged, or its recording or copying broke off before its index was written"
    return "it is damaged, or is not a video file such as MP4, MOV, MKV, AVI or MPEG-TS"

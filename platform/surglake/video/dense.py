"""Decode every frame: for streams without true timestamps, and for damaged or irregular stretches."""

import heapq
from collections.abc import Callable, Iterator
from itertools import chain

import av

from surglake.video.container import VideoError, VideoFile
from surglake.video.grid import first_sample_from, settle

MAX_DAMAGE_S = 5.0
"""Through damage up to this long, the last good frame stays on screen, as in a player."""
_REORDER_FRAMES = 16


def decode_densely(
    video: VideoFile, fps: float, samples: range, offset_s: float, on_damage: Callable[[float], None]
) -> Iterator[tuple[range, av.VideoFrame]]:
    """The same contract as `decode_sparsely`. `on_damage` is told the time of each broken frame."""
    next_index, held = samples.start, None
    # Starting early gives the decoder a good frame to hold, and time to settle after a doubtful keyframe.
    from_s = samples.start / fps - offset_s - 2 * MAX_DAMAGE_S
    for time_s, frame in timed_frames(video, from_s, lambda time_s: on_damage(offset_s + time_s)):
        before, _ = settle(next_index, offset_s + time_s, fps)
        if covered := range(before.start, min(before.stop, samples.stop)):
            yield covered, held or frame
        next_index, held = before.stop, frame
        if next_index >= samples.stop:
            return
    end = min(first_sample_from(offset_s + video.time_s(video.end), fps), samples.stop)
    if held is not None and next_index < end:
        yield range(next_index, end), held


def timed_frames(
    video: VideoFile, from_s: float, on_damage: Callable[[float], None]
) -> Iterator[tuple[float, av.VideoFrame]]:
    """Every frame with its time, from a keyframe at or before `from_s`."""
    stamps: list[int] = []
    packets_without_frame, pts = 0, video.origin
    packets = video.packets(from_s)
    for packet in chain(packets, [None]):
        video.decoder.skip_frame = "DEFAULT"
        try:
            frames = video.decoder.decode(packet)
        except av.FFmpegError:
            frames = []
            on_damage(video.time_s(pts))
        else:
            if packet is not None and not packet.is_discard and not video.has_true_times:
                heapq.heappush(stamps, packet.pts or 0)
        for frame in frames:
            if not video.has_true_times:
                pts = heapq.heappop(stamps) if stamps else pts + video.step
            else:
                pts = pts + video.step if frame.pts is None else frame.pts
            if frame.is_corrupt:
                on_damage(video.time_s(pts))
            packets_without_frame = 0
            yield video.time_s(pts), frame
        if packet is not None and not packet.is_discard and (packet.pts or 0) >= video.origin:
            packets_without_frame += 1
        if (packets_without_frame - _REORDER_FRAMES) * video.step * video.tick_s > MAX_DAMAGE_S:
            raise VideoError(
                video.source.name,
                f"is damaged: no frame can be decoded for more than "
                f"{MAX_DAMAGE_S:g} s after {video.time_s(pts):.1f} s",
            )

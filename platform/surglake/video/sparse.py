"""Decode only what the sampled frames depend on.

Packets are read a group of pictures ahead, which tells which of them are sampled. Other frames that nothing
refers to are skipped, and so is everything after the group's last sampled frame.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import av
from av.video.frame import PictureType

from surglake.video.container import VideoFile
from surglake.video.grid import first_sample_from

_MAX_GROUP_BYTES = 128 << 20


class IrregularStream(Exception):
    """Skipping frames is not known to be safe from here on."""


def decode_sparsely(
    video: VideoFile, fps: float, samples: range, offset_s: float
) -> Iterator[tuple[range, av.VideoFrame]]:
    """Frames in order, each with the `samples` it is on screen for. The file starts at `offset_s`."""
    next_index = samples.start
    for group, next_key in _groups(video.packets(samples.start / fps - offset_s)):
        key = group[0]
        opens_file = key.pts <= video.origin or next_index == first_sample_from(offset_s, fps)
        start = video.origin if opens_file else key.pts
        end = video.end if next_key is None else next_key.pts
        if next_key is not None and (end <= key.pts or (next_key.is_discard and end > video.origin)):
            raise IrregularStream
        shown = sorted(p.pts for p in group if start <= p.pts < end and not p.is_discard)
        edges = [first_sample_from(offset_s + video.time_s(pts), fps) for pts in (*shown, end)]
        if shown and (edges[0] > next_index or len(set(shown)) < len(shown)):
            raise IrregularStream
        wanted = {
            pts: covered
            for pts, (first, stop) in zip(shown, pairwise(edges), strict=True)
            if first < stop and (covered := range(max(first, next_index), min(stop, samples.stop)))
        }
        if wanted:
            yield from _decode_group(video, group, wanted)
            next_index = min(edges[-1], samples.stop)
        if next_index >= samples.stop:
            return


def _groups(packets: Iterator[Any]) -> Iterator[tuple[list[Any], Any]]:
    """Packets from one keyframe to the next, with that next keyframe (None at the end).

    An open group stores its last frames after the next keyframe. They, and it, are in both groups.
    """
    group: list[Any] = []
    following: list[Any] = []
    size = 0
    for packet in packets:
        if following and (packet.is_keyframe or packet.pts > following[0].pts):
            yield group + following, following[0]
            group, following, size = following, [], 0
        (following if following or (packet.is_keyframe and group) else group).append(packet)
        size += packet.size
        if size > _MAX_GROUP_BYTES:
            raise IrregularStream
    if following:
        yield group + following, following[0]
    if following or group:
        yield following or group, None


def _decode_group(
    video: VideoFile, group: list[Any], wanted: dict[int, range]
) -> Iterator[tuple[range, av.VideoFrame]]:
    decoder, key = video.decoder, group[0]
    due = sorted(wanted, reverse=True)
    last = max(position for position, packet in enumerate(group) if packet.pts in wanted)
    # Streams that refresh gradually flag keyframes from which decoding cannot start exactly.
    has_started = key.is_discard or key.pts <= video.origin or due[-1] < key.pts
    decoder.flush_buffers()
    for packet in (*group[: last + 1], None):
        decoder.skip_frame = (
            "DEFAULT" if packet is None or packet is key or packet.pts in wanted else "NONREF"
        )
        try:
            frames = decoder.decode(packet)
        except av.FFmpegError as error:
            raise IrregularStream from error
        for frame in frames:
            has_started |= frame.pts == key.pts and (frame.key_frame or frame.pict_type == PictureType.I)
            if frame.pts in wanted:
                if not has_started or frame.is_corrupt or not due or frame.pts != due.pop():
                    raise IrregularStream
                yield wanted[frame.pts], frame
    if due:
        raise IrregularStream

"""What a video is, from its packets and its first frame. Stated rates and lengths are often wrong."""

from collections import deque
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from surglake.storage import Location
from surglake.video.container import MAX_DURATION_S, VideoFile, open_video


@dataclass(frozen=True)
class VideoInfo:
    duration_s: float
    """From the first shown frame to the end of the last."""
    width: int
    height: int
    native_fps: float
    is_seekable: bool
    """Whether sampling can start in the middle without reading what comes before."""
    stated_duration_s: float
    """What the header claims, or 0. It is longer than `duration_s` in a file that was cut off."""

    def warnings(self, name: str, tolerance_s: float = 2.0) -> list[str]:
        """What anyone who gets a result for this file must be told."""
        # A writer that cannot go back to its header leaves a huge length there.
        if not self.duration_s + tolerance_s < self.stated_duration_s <= MAX_DURATION_S:
            return []
        lengths = f"{self.duration_s:.1f} s of the {self.stated_duration_s:.1f} s that its header states"
        return [f"{name} holds only {lengths}: it may have been cut off"]


def probe(source: Location) -> VideoInfo:
    """Reads the head and tail of an MP4, MOV, MKV or WebM file, and all packets of any other."""
    with open_video(source) as video:
        tail_s = (video.stream.duration or 0) * video.tick_s or MAX_DURATION_S
        recent = deque((p.pts for p in video.packets(tail_s) if not p.is_discard), maxlen=MAX_DURATION_S)
        duration_s = video.time_s(video.end) or video.step * video.tick_s
        stamps = [stamp for stamp in recent if stamp is not None]
        if video.format == "mov" and video.stream.average_rate:
            native_fps = float(video.stream.average_rate)  # Counted from the index, unlike other headers.
        elif len(set(stamps)) > 1:
            native_fps = (len(stamps) - 1) / ((max(stamps) - min(stamps)) * video.tick_s)
        else:
            native_fps = 1 / (video.step * video.tick_s)
        return VideoInfo(
            duration_s, *video.display.size, native_fps, video.is_seekable, video.stated_duration_s
        )


def frame_edges_s(source: Location) -> NDArray[np.float64]:
    """When each native frame appears, then when the last one ends: what a frame number in a label means."""
    with open_video(source) as video:
        if (count := _steady_frame_count(video)) is not None:
            return np.arange(count + 1, dtype=np.float64) * video.step * video.tick_s
        stamps = np.fromiter((p.pts for p in video.packets() if not p.is_discard), np.int64)
        edges = np.append(np.sort(stamps[stamps >= video.origin]), video.end) - video.origin
        return edges.astype(np.float64) * video.tick_s


def _steady_frame_count(video: VideoFile) -> int | None:
    """An MP4's index shows a constant rate without the file being read."""
    if video.format != "mov" or len(entries := video.stream.index_entries) != video.stream.frames:
        return None
    stamps = np.fromiter((entry.timestamp for entry in entries if not entry.is_discard), np.int64)
    is_whole = len(stamps) == len(entries) > 0 and entries[len(entries) - 1].pos < video.source.stat().size
    return len(stamps) if is_whole and (np.diff(stamps) == video.step).all() else None

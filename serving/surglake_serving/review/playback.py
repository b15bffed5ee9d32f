"""A surgery's frames between its samples, from the source. Only pictures leave, so no sound or tag can."""

import base64
import math
import sys
from collections.abc import Generator, Hashable, Sequence
from itertools import islice
from threading import Lock, Timer

from surglake.storage import Location
from surglake.video import JpegSample, first_sample_from, probe, sample_jpegs
from surglake.video.container import VideoError, open_video
from surglake.video.hiding import is_black
from surglake_schemas.http import Refusal
from surglake_schemas.records import Video
from surglake_serving.review.surgery import Surgeries

MAX_FPS = 31
_JPEG_QUALITY = 80
_MOST_DECODERS, _DECODER_LIFE_S = 4, 20
_MOST_SKIPPED_PIXELS = 3e10
"""About a minute of decoding."""

Frames = Generator[JpegSample, None, None]


def playback_fps(video: Video) -> float | None:
    """The source's rate, or a whole fraction of a high one. None if the lake holds every frame already."""
    if not (video.max_short_side_px and video.fps and video.native_fps):
        return None
    fps = video.native_fps / math.ceil(video.native_fps / MAX_FPS)
    return fps if fps > 1.5 * video.fps else None


class Playback:
    """It keeps a decoder open for a moment, since the next request is usually for the frames that follow."""

    def __init__(self, surgeries: Surgeries) -> None:
        self._surgeries = surgeries
        self._waiting: dict[Hashable, Frames] = {}
        self._lock = Lock()

    def frames(
        self, dataset: str, video_id: str, first: int, folder: str | None, reveal: bool
    ) -> list[str | None]:
        """A second of JPEGs in base 64, from frame `first` of `playback_fps`. None for one that is hidden."""
        from surglake.ingestion.sources import SourceNotFound, find_source

        video = self._surgeries.video(dataset, video_id)
        if (fps := playback_fps(video)) is None:
            raise Refusal(404, f"{video.video_id} has no frames between its samples")
        count = math.ceil(fps)
        if first >= first_sample_from(video.duration_s or 0, fps):
            return []
        # These errors name files, whose names a neutral id is there to hide.
        try:
            decoder = self._take((video.key, video.fingerprint, first)) or _decode(
                find_source(video, Location.of(folder) if folder else None), video, fps, first
            )
            frames = list(islice(decoder, count))
        except (SourceNotFound, OSError):
            raise Refusal(404, "Its video file is not where this server can find it") from None
        except VideoError as error:
            raise Refusal(422, f"Its video file {error.problem}") from None
        self._keep((video.key, video.fingerprint, first + count), decoder)
        hiding = self._surgeries.pictures.hiding(dataset, video_id, reveal)
        jpegs = (hiding.jpeg(frame.jpeg, frame.time_s, _JPEG_QUALITY) for frame in frames)
        return [base64.b64encode(jpeg).decode() if reveal or not is_black(jpeg) else None for jpeg in jpegs]

    def _take(self, place: Hashable) -> Frames | None:
        with self._lock:
            return self._waiting.pop(place, None)

    def _keep(self, place: Hashable, decoder: Frames) -> None:
        """One that is dropped closes its file as it is collected."""
        with self._lock:
            self._waiting[place] = decoder
            if len(self._waiting) > _MOST_DECODERS:
                del self._waiting[next(iter(self._waiting))]
        timer = Timer(_DECODER_LIFE_S, self._take, [place])
        timer.daemon = True
        timer.start()


def _decode(files: Sequence[Location], video: Video, fps: float, first: int) -> Frames:
    assert video.native_fps
    sampling = video.sampling.model_copy(update={"fps": fps, "jpeg_quality": _JPEG_QUALITY})
    # Each frame is met in its middle, or stamps that are rounded to milliseconds would repeat some.
    start_s = -0.5 / video.native_fps
    for position, file in enumerate(files, 1):
        end_s = start_s + probe(file).duration_s if position < len(files) else None
        stop = sys.maxsize if end_s is None else first_sample_from(end_s, fps)
        if first < stop:
            _check_reach(file, (first / fps - start_s) * video.native_fps)
            yield from sample_jpegs(file, sampling, range(first, stop), start_s)
        start_s = end_s or 0


def _check_reach(file: Location, frames_before: float) -> None:
    with open_video(file) as video:
        if not video.has_true_times and frames_before * math.prod(video.display.size) > _MOST_SKIPPED_PIXELS:
            raise VideoError(file.name, "can only be decoded from its start, and this moment is too far in")

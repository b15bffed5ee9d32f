"""What `surglake stream` does: one camera or file into one stream, through restarts at either end."""

import logging
import signal
from collections.abc import Iterator
from typing import Self

from surglake.inference.stream_state import MAX_GAP_SAMPLES
from surglake.reporting.timelines import clock
from surglake.storage import Location
from surglake.video import probe
from surglake_schemas.errors import SurglakeError
from surglake_schemas.http import QUIET_S, FrameAnswer, Refusal, StreamDetail
from surglake_serving.client.connection import Client
from surglake_serving.client.retries import with_retries
from surglake_serving.client.sources import file_samples, is_live, live_samples, source_key

_log = logging.getLogger("surglake.serving")


class Sender:
    """While it is open, SIGTERM raises KeyboardInterrupt, as Ctrl-C does."""

    def __init__(
        self,
        client: Client,
        source: str,
        model: str | None,
        record_as: str | None,
        room: str | None,
        patient: str | None = None,
    ) -> None:
        self._client, self._feed, self._is_at_end = client, source, False
        self._video = video = None if is_live(source) else Location.of(source).stat().location
        for warning in probe(video).warnings(video.name) if video else []:
            _log.warning("Warning: %s", warning)

        def may_be_ours(error: BaseException) -> bool:
            """Just after this command has crashed, the server cannot yet tell that it has stopped."""
            is_taken = isinstance(error, Refusal) and error.status == 409 and record_as is not None
            return is_taken and any(stream.record_as == record_as for stream in client.streams())

        key = source_key(video or source)
        self.stream = with_retries(
            lambda: client.stream(model, record_as, room=room, source=key, patient=patient),
            2 * QUIET_S,
            may_be_ours,
        )
        if (time_s := self.stream.opened.time_s) is not None:
            _log.warning("Carrying on the recording from %s, with %s", clock(time_s), self.stream.model)

    def __enter__(self) -> Self:
        self._on_sigterm = signal.signal(signal.SIGTERM, signal.default_int_handler)
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: object) -> None:
        """A camera's recording is left open after a failure, so that the same command can carry it on."""
        signal.signal(signal.SIGTERM, self._on_sigterm)
        is_resumable = self._video is None and self.stream.opened.record_as is not None
        if not (is_resumable and isinstance(error, Exception)):
            self.stream.__exit__(kind)

    def answers(self, speed: float) -> Iterator[FrameAnswer]:
        """A file goes on from where its recording stands."""
        stream, sampling = self.stream, self.stream.sampling
        if stream.opened.record_as is not None:
            # For as long as the server could still fill the gap.
            self._client.patience_s = MAX_GAP_SAMPLES / sampling.fps
        if self._video is None:
            samples = live_samples(self._feed, sampling, tone_map=stream.opened.tone_maps)
        else:
            samples = file_samples(
                self._video, sampling, speed, stream.opened.last_frame_s, stream.opened.tone_maps
            )
        for jpeg, time_s in samples:
            yield stream.push(jpeg, time_s)
        self._is_at_end = True

    def finish(self) -> StreamDetail:
        """The whole timeline. Someone who has stopped the command is not kept waiting for a server."""
        if not self._is_at_end:
            self._client.patience_s = QUIET_S
        detail = self.stream.detail()
        if detail.record_as != self.stream.opened.record_as:
            raise SurglakeError("The recording was erased while it ran, so nothing of it is kept")
        return detail

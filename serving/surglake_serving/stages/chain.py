"""A model's way through the deployments: features -> tcn, or segmentation -> graphs -> gcn."""

import asyncio
import logging
import math
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import Any

from tenacity import AsyncRetrying, retry_if_exception_type, stop_after_attempt, wait_exponential

from surglake.inference.encoding import model_input
from surglake.inference.stream_state import Encode, Encoded, Step, Steps
from surglake_schemas.http import Refusal
from surglake_schemas.manifest import Manifest
from surglake_schemas.settings.serve import ServeSettings, StageName
from surglake_serving.catalog import stages_of, temporal_stage
from surglake_serving.metrics import Metrics
from surglake_serving.stages.batching import Batcher

BATCHES_PER_REPLICA = 2
"""While one is computed, the next is on its way."""
_ATTEMPTS = 8
_TIMEOUT_S = 120
_log = logging.getLogger("surglake.serving")


@dataclass(frozen=True)
class Deployments:
    call: Callable[..., Awaitable[Any]]
    """(stage, method, *arguments). An argument may be another call, whose result then goes straight there."""
    deaths: tuple[type[BaseException], ...] = ()
    """The errors that mean a replica died."""

    async def ask(self, *arguments: Any, timeout_s: float | None = _TIMEOUT_S) -> Any:
        """One `call`, with retries."""
        return await self.with_retries(lambda: self.call(*arguments), timeout_s)

    async def with_retries(
        self, attempt: Callable[[], Awaitable[Any]], timeout_s: float | None = _TIMEOUT_S
    ) -> Any:
        """Stages change no state, so work that a replica died on is simply sent again."""

        async def once() -> Any:
            try:
                return await attempt()
            except Exception as error:
                # Ray wraps an error, with its traceback for a message, once for each hop.
                while isinstance(cause := getattr(error, "cause", None), Exception):
                    error = cause
                raise error from None

        retrying = AsyncRetrying(
            retry=retry_if_exception_type(self.deaths),
            stop=stop_after_attempt(_ATTEMPTS),
            wait=wait_exponential(0.05, max=2),
            before_sleep=lambda _: _log.warning("A replica died: its work is sent again"),
            reraise=True,
        )
        failures: tuple[type[BaseException], ...] = (TimeoutError, *self.deaths)
        try:
            async with asyncio.timeout(timeout_s):
                return await retrying(once)
        except failures as error:
            raise Refusal(503, "No replica of a model answers: try again") from error


class Chain:
    """The networks of one model version, shared by its streams."""

    def __init__(
        self,
        manifest: Manifest,
        deployments: Deployments,
        settings: ServeSettings,
        metrics: Metrics,
        owners: int,
    ) -> None:
        self.manifest, self._deployments, self._metrics = manifest, deployments, metrics
        self._temporal = temporal_stage(manifest)
        encoder = settings.segmentation if "segmenter" in manifest.parents else settings.features
        temporal = getattr(settings, self._temporal)
        # Streams never divide evenly, so one owner must be able to fill a replica by itself.
        at_once = math.ceil(encoder.replicas / owners) * BATCHES_PER_REPLICA
        self._encoding = Batcher(self._encode, settings.max_batch, at_once)
        self._stepping = Batcher(self._step, 8 * settings.max_batch, temporal.replicas)

    async def prepare(self) -> None:
        await asyncio.gather(
            *(self._call(stage, "prepare") for stage in stages_of(self.manifest) if stage != "background")
        )

    async def run(self, request: Encode | Step) -> Encoded | Steps:
        if isinstance(request, Encode):
            return await self.encode(request)
        memory, timeline = await self._stepping.submit(request)
        return Steps(
            memory, replace(timeline, phases=self.manifest.phases)
        )  # A replica may know older names.

    async def encode(self, request: Encode) -> Encoded:
        return await self._encoding.submit(request)

    async def _encode(self, frames: list[Encode]) -> list[Encoded]:
        self._metrics.batch_frames.labels(self.manifest.id).observe(len(frames))
        (features, finders), (graphs, same) = await asyncio.gather(
            self._features(frames), self._graphs(frames)
        )
        return list(map(Encoded, model_input(features, graphs).samples(), finders or same))

    async def _features(self, frames: list[Encode]) -> Any:
        if "features" not in stages_of(self.manifest):
            return None, None
        return await self._call("features", "features", frames)

    async def _graphs(self, frames: list[Encode]) -> Any:
        if "segmenter" not in self.manifest.parents:
            return None, None
        call, model = self._deployments.call, self.manifest.id
        return await self._deployments.with_retries(
            lambda: call("graphs", "graphs", model, call("segmentation", "masks", model, frames))
        )

    async def _step(self, steps: list[Step]) -> Any:
        return await self._call(self._temporal, "step", steps)

    async def _call(self, stage: StageName, method: str, *arguments: Any) -> Any:
        return await self._deployments.ask(stage, method, self.manifest.id, *arguments)

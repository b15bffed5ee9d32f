"""A model's way through the deployments: features -> tcn, or segmentation -> graphs -> gcn."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from tenacity import AsyncRetrying, retry_if_exception_type, stop_after_attempt, wait_exponential

from surglake.graphs.static import SceneGraph
from surglake.inference.stream_state import Frame, Steps
from surglake_schemas.http import Refusal
from surglake_schemas.manifest import Manifest
from surglake_schemas.settings.serve import ServeSettings, StageName
from surglake_serving.catalog import stages_of, temporal_stage
from surglake_serving.metrics import Metrics
from surglake_serving.stages.batching import Batcher

Encoding = tuple[np.ndarray, SceneGraph | None]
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
    """The `Networks` of one model version, shared by its streams."""

    def __init__(
        self, manifest: Manifest, deployments: Deployments, settings: ServeSettings, metrics: Metrics
    ) -> None:
        self.manifest, self._deployments, self._metrics = manifest, deployments, metrics
        self._temporal = temporal_stage(manifest)
        encoder = settings.segmentation if "segmenter" in manifest.parents else settings.features
        temporal = getattr(settings, self._temporal)
        self._encoding = Batcher(self._encode, settings.max_batch, encoder.replicas * BATCHES_PER_REPLICA)
        self._stepping = Batcher(self._step, 8 * settings.max_batch, temporal.replicas)

    async def prepare(self) -> None:
        await asyncio.gather(
            *(self._call(stage, "prepare") for stage in stages_of(self.manifest) if stage != "background")
        )

    async def encode(self, frame: Frame) -> Encoding:
        return await self._encoding.submit(frame)

    async def step(self, memory: bytes, vector: np.ndarray, count: int) -> Steps:
        return await self._stepping.submit((memory, vector, count))

    async def _encode(self, frames: list[Frame]) -> list[Encoding]:
        self._metrics.batch_frames.labels(self.manifest.id).observe(len(frames))
        ways = {"backbone": self._features, "segmenter": self._graphs}
        parts = await asyncio.gather(
            *(way(frames) for role, way in ways.items() if role in self.manifest.parents)
        )
        vectors = np.concatenate([vectors for vectors, _ in parts], axis=1)
        return list(zip(vectors, parts[-1][1], strict=True))

    async def _features(self, frames: list[Frame]) -> tuple[np.ndarray, list[None]]:
        return await self._call("features", "features", frames), [None] * len(frames)

    async def _graphs(self, frames: list[Frame]) -> Any:
        call, model = self._deployments.call, self.manifest.id
        return await self._deployments.with_retries(
            lambda: call("graphs", "graphs", model, call("segmentation", "masks", model, frames))
        )

    async def _step(self, streams: list[tuple[bytes, np.ndarray, int]]) -> Any:
        return await self._call(self._temporal, "step", streams)

    async def _call(self, stage: StageName, method: str, *arguments: Any) -> Any:
        return await self._deployments.ask(stage, method, self.manifest.id, *arguments)

"""Everything that a server remembers, behind asynchronous methods. Each owner runs one."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from surglake.lake import Lake
from surglake_schemas.errors import SurglakeError
from surglake_schemas.manifest import Manifest
from surglake_schemas.settings.serve import ServeSettings
from surglake_serving.analyses import Analyses
from surglake_serving.catalog import Catalog
from surglake_serving.metrics import Metrics
from surglake_serving.operations import Operations
from surglake_serving.shards import Shard
from surglake_serving.stages.chain import Deployments
from surglake_serving.streams.copies import Copies
from surglake_serving.streams.owner import Streams

SAVE_EVERY_S, RECORD_EVERY_S, FOLLOW_EVERY_S = 2, 300, 5
_log = logging.getLogger("surglake.serving")


class Service:
    def __init__(
        self,
        settings: ServeSettings,
        models: dict[str, Manifest],
        deployments: Deployments,
        copies: Copies | None = None,
        shard: Shard | None = None,
    ) -> None:
        """With `copies`, each stream is also kept there, and those already there are taken over."""
        lake, self._settings, self._has_models = Lake(settings.lake), settings, bool(models)
        self._deployments, self.metrics = deployments, Metrics()
        self._copies, self._shard = copies, shard or Shard()
        self.catalog = Catalog(lake, models)
        self.streams = Streams(lake, settings, self.catalog, deployments, self.metrics, copies, self._shard)
        self.analyses = Analyses(lake, settings, self.catalog, deployments, self.metrics)
        self._starting: asyncio.Task[None] | None = None
        self._chores: list[asyncio.Task[None]] = []

    def operations(self) -> Operations:
        return Operations(
            start=self.start,
            stop=self.stop,
            look_up=self.look_up,
            metrics=self.metrics.text,
            models=self.catalog.models,
            open_stream=self.streams.open,
            close_stream=self.streams.close,
            push_frame=self.streams.push,
            stream_summaries=self.streams.summaries,
            stream_detail=self.streams.detail,
            phase_changes=self.streams.changes,
            newest_frame=self.streams.frame,
            explain_stream=self.streams.explain,
            graph_of_image=self.streams.graph,
            admit_analysis=self.analyses.admit,
            begin_analysis=self.analyses.begin,
            forget_analysis=self.analyses.forget,
        )

    async def start(self) -> None:
        """Once: take up what an earlier server left unfinished, and begin the periodic tasks."""
        if self._starting is None:
            self._starting = asyncio.create_task(self._start())
        await asyncio.shield(self._starting)

    async def stop(self) -> None:
        """Recordings stay open, for the next server."""
        await self.streams.recorder.record_all()

    async def _start(self) -> None:
        is_first = self._shard.number == 0
        await _logged(self.streams.replay)
        if self._has_models:
            await _logged(self.streams.recorder.restore)
            if is_first:
                await _logged(self.analyses.resume)
        periods_s: dict[Callable[[], Awaitable[None]], float] = {
            self.streams.expire: min(10, self._settings.idle_timeout_s / 4),
            self.streams.recorder.save_all: SAVE_EVERY_S,
            self.streams.recorder.record_all: RECORD_EVERY_S,
            self.catalog.refresh: FOLLOW_EVERY_S,
        }
        if is_first:
            periods_s[self.analyses.expire] = min(600, self._settings.keep_analyses_s / 4)
        if is_first and (days := self._settings.keep_recordings_days):
            expire = partial(self._deployments.ask, "background", "expire_recordings", days, timeout_s=None)
            periods_s[expire] = min(3600, days * 86400 / 4)
        if self._copies is not None:
            periods_s[self._copies.watch] = SAVE_EVERY_S
        self._chores = [
            asyncio.create_task(_repeat(chore, period_s)) for chore, period_s in periods_s.items()
        ]

    async def look_up(self, *arguments: Any) -> Any:
        """One of the review page's slow questions."""
        return await self._deployments.ask("background", "look_up", *arguments)


async def _repeat(chore: Callable[[], Awaitable[None]], period_s: float) -> None:
    while True:
        await _logged(chore)
        await asyncio.sleep(period_s)


async def _logged(chore: Callable[[], Awaitable[None]]) -> None:
    try:
        await chore()
    except (SurglakeError, OSError) as error:
        _log.error("%s", error)
    except Exception:
        _log.exception("A task of the server failed")

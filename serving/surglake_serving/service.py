"""Everything that a server remembers, behind asynchronous methods. There is one, however many gateways."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import Any

from surglake.lake import Lake
from surglake_schemas.manifest import Manifest
from surglake_schemas.settings.serve import ServeSettings
from surglake_serving.analyses import Analyses
from surglake_serving.catalog import Catalog
from surglake_serving.chain import Deployments
from surglake_serving.live_stream import Copies
from surglake_serving.metrics import Metrics
from surglake_serving.streams import Streams

RECORD_EVERY_S = 300
_log = logging.getLogger("surglake.serving")


class Service:
    def __init__(
        self,
        settings: ServeSettings,
        models: dict[str, Manifest],
        deployments: Deployments,
        copies: Copies | None = None,
    ) -> None:
        """With `copies`, each stream is also kept there, and those already there are taken over."""
        lake, self._settings, self._has_models = Lake(settings.lake), settings, bool(models)
        self._deployments, self.metrics = deployments, Metrics()
        self.catalog = Catalog(lake, models)
        self.streams = Streams(lake, settings, self.catalog, deployments, self.metrics, copies)
        self.analyses = Analyses(lake, settings, self.catalog, deployments, self.metrics)
        self._chores: list[asyncio.Task[None]] = []

    async def start(self) -> None:
        """The periodic tasks, once."""
        if self._chores:
            return
        periods_s = {
            self.streams.expire: min(10, self._settings.idle_timeout_s / 4),
            self.streams.record_all: RECORD_EVERY_S,
            self.analyses.expire: min(600, self._settings.keep_analyses_s / 4),
        }
        self._chores = [
            asyncio.create_task(_repeat(chore, period_s)) for chore, period_s in periods_s.items()
        ]
        if self._has_models:
            await self.analyses.resume()

    async def look_up(self, *arguments: Any) -> Any:
        """One of the review page's slow questions."""
        return await self._deployments.ask("background", "look_up", *arguments)


async def _repeat(chore: Callable[[], Awaitable[None]], period_s: float) -> None:
    while True:
        try:
            await chore()
        except Exception:
            _log.exception("A periodic task failed, and will be tried again")
        await asyncio.sleep(period_s)

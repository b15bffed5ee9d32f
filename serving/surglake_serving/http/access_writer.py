"""A server's part of the access log. Requests only note their rows, and a thread writes them later."""

import asyncio
import logging
import time
from concurrent.futures import ThreadPoolExecutor

from starlette.datastructures import QueryParams
from starlette.types import Scope

from surglake.lake import Lake
from surglake.lake.access_log import about, stamped
from surglake.lake.rows import Row
from surglake_schemas.access import Action
from surglake_schemas.errors import StorageError, SurglakeError
from surglake_schemas.tables import ACCESS_LOG, DATASETS, MODELS, TOKENS
from surglake_serving.access import Caller

WRITE_EVERY_S = 5
REPEAT_S = 300
"""Playing a video asks for every frame, so the same look is noted once in this time."""
MAX_UNWRITTEN = 100_000
_log = logging.getLogger("surglake.serving")


class AccessWriter:
    def __init__(self, lake: Lake) -> None:
        self._lake, self._thread = lake, ThreadPoolExecutor(1)
        self._unwritten: list[Row] = []
        self._noted_at: dict[tuple[object, ...], float] = {}
        """Oldest first."""
        self._writing = asyncio.Lock()
        self._timer: asyncio.Task[None] | None = None
        self._is_failing, self._dropped = False, 0

    def note(self, caller: Caller, action: Action, scope: Scope) -> None:
        route = getattr(scope.get("route"), "path", None)
        common = {
            "who": caller.name,
            "role": caller.role,
            "action": action,
            "route": route and f"{scope.get('method', 'WebSocket')} {route}",
            "address": (scope.get("client") or [None])[0],
        }
        # What a refused request names was never checked, and could be anything.
        for subject in [{}] if action == "refused" else _subjects(caller, scope):
            row = {**common, **subject}
            if action in ("viewed", "revealed", "refused") and self._is_repeat(row):
                continue
            if len(self._unwritten) < MAX_UNWRITTEN:
                self._unwritten.append(stamped(row))
            else:
                self._dropped += 1
        if self._unwritten and (self._timer is None or self._timer.done()):
            self._timer = asyncio.create_task(self._write_soon())

    async def write(self) -> None:
        """What the lake does not take is kept for the next time."""
        async with self._writing:
            if not (rows := list(self._unwritten)):
                return
            try:
                await asyncio.get_running_loop().run_in_executor(self._thread, self._append, rows)
            except (SurglakeError, OSError) as error:
                if not self._is_failing:
                    _log.warning("The access log waits for the lake: %s", error)
                self._is_failing = True
                return
            del self._unwritten[: len(rows)]
            if self._dropped:
                _log.error("The access log lost %d rows while the lake was away", self._dropped)
            self._is_failing, self._dropped = False, 0

    async def _write_soon(self) -> None:
        while self._unwritten:
            await asyncio.sleep(WRITE_EVERY_S)
            await self.write()

    def _append(self, rows: list[Row]) -> None:
        # Rows that went to the mount point of a missing disk would be hidden once it is back.
        if not any((self._lake.root / table.name).exists() for table in (DATASETS, MODELS, TOKENS)):
            raise StorageError(f"there is none at {self._lake.root}")
        self._lake.rows.append(ACCESS_LOG, rows)

    def _is_repeat(self, row: Row) -> bool:
        now, key = time.monotonic(), tuple(row.items())
        while self._noted_at and now - self._noted_at[oldest := next(iter(self._noted_at))] > REPEAT_S:
            del self._noted_at[oldest]
        if key in self._noted_at:
            return True
        self._noted_at[key] = now
        return False


def _subjects(caller: Caller, scope: Scope) -> list[Row]:
    query = QueryParams(scope["query_string"])
    dataset, item = query.get("dataset"), caller.item or scope["path_params"].get("id")
    videos = [*((dataset, video) for video in query.getlist("video") if dataset), *caller.videos]
    return [{**about(*video), "item": item} for video in dict.fromkeys(videos)] or [
        {"dataset": dataset, "item": item}
    ]

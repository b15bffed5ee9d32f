"""Whole videos, analysed in turn. Their files are in the lake, which is all that replicas share."""

import asyncio
import logging
import time

from surglake.lake import Lake
from surglake.lake.served import UPLOAD_NOTE, UPLOAD_VIDEO, delete_broken_uploads, uploads
from surglake_schemas.errors import DamageError, StorageError, SurglakeError
from surglake_schemas.http import Analysis, Refusal
from surglake_schemas.settings.serve import ServeSettings
from surglake_serving.analysis_folders import AnalysisFolder
from surglake_serving.catalog import Catalog
from surglake_serving.metrics import Metrics
from surglake_serving.refusals import UNEXPECTED
from surglake_serving.stages.chain import Deployments

_OUTAGE_WAIT_S = 5
_log = logging.getLogger("surglake.serving")


class Analyses:
    def __init__(
        self,
        lake: Lake,
        settings: ServeSettings,
        catalog: Catalog,
        deployments: Deployments,
        metrics: Metrics,
    ) -> None:
        self._lake, self._settings, self._catalog, self._deployments = lake, settings, catalog, deployments
        self._unfinished: dict[str, asyncio.Task[None]] = {}
        self._turns = asyncio.Semaphore(settings.background.replicas)
        metrics.analyses.set_function(lambda: len(self._unfinished))

    async def admit(self, model: str | None, uploading: int) -> str:
        """Before an upload is read: the version that will analyse it. `uploading` counts it too."""
        manifest = await self._catalog.find(model)
        if len(self._unfinished) + uploading > self._settings.max_analyses:
            raise Refusal(429, f"The limit of {self._settings.max_analyses} unfinished analyses is reached")
        return manifest.id

    async def begin(self, model: str, analysis_id: str, name: str | None) -> Analysis:
        """Once its video is in place."""
        analysis: Analysis = await self._deployments.ask(
            "background", "inspect", model, analysis_id, name, timeout_s=None
        )
        await asyncio.to_thread(AnalysisFolder(self._lake, analysis_id).create, analysis)
        # After writing, so that an erasure either finds the upload or is seen here.
        if analysis.content_hash in (await asyncio.to_thread(self._lake.erased)).digests:
            raise Refusal(409, f"{name or 'That video'} was erased from this lake, which keeps nothing of it")
        self._enqueue(analysis)
        return analysis

    async def forget(self, analysis_id: str) -> None:
        """Once it has been deleted: it gives up its place. A replica at work on it stops by itself."""
        if analysis_id in self._unfinished:
            self._unfinished[analysis_id].cancel()

    async def resume(self) -> None:
        """Those that an earlier server left unfinished."""
        for analysis_id, files in (await asyncio.to_thread(uploads, self._lake.root)).items():
            if {UPLOAD_VIDEO, UPLOAD_NOTE} <= files.keys():
                self._enqueue(await asyncio.to_thread(AnalysisFolder(self._lake, analysis_id).read))

    async def expire(self) -> None:
        oldest_ns = time.time_ns() - self._settings.keep_analyses_s * 1e9
        for analysis_id, files in (await asyncio.to_thread(uploads, self._lake.root)).items():
            is_old = all(file.mtime_ns < oldest_ns for file in files.values())
            if is_old and UPLOAD_NOTE in files and analysis_id not in self._unfinished:
                await asyncio.to_thread(AnalysisFolder(self._lake, analysis_id).delete)
        await asyncio.to_thread(delete_broken_uploads, self._lake.root)

    def _enqueue(self, analysis: Analysis) -> None:
        if analysis.id not in self._unfinished:
            self._unfinished[analysis.id] = task = asyncio.create_task(self._run(analysis))
            task.add_done_callback(lambda _: self._unfinished.pop(analysis.id))

    async def _run(self, analysis: Analysis) -> None:
        """An outage of the lake only delays it."""
        async with self._turns:
            while True:
                try:
                    return await self._attempt(analysis)
                except (StorageError, OSError) as error:
                    _log.warning("Analysis %s waits for the lake: %s", analysis.id, error)
                    await asyncio.sleep(_OUTAGE_WAIT_S)

    async def _attempt(self, analysis: Analysis) -> None:
        folder = AnalysisFolder(self._lake, analysis.id)
        try:
            await self._deployments.ask("background", "analyse", analysis.model, analysis, timeout_s=None)
        except Exception as error:
            if isinstance(error, StorageError | OSError) and not isinstance(
                error, DamageError | FileNotFoundError
            ):
                raise
            if not isinstance(error, SurglakeError):
                _log.exception("Analysis %s failed", analysis.id)
            await asyncio.to_thread(
                folder.fail, str(error) if isinstance(error, SurglakeError) else UNEXPECTED
            )
        await asyncio.to_thread(folder.delete_video)

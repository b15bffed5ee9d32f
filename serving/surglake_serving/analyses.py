"""Whole videos, analysed in turn. Their files are in the lake, which is all that replicas share."""

import asyncio
import logging
import time
from collections import defaultdict

from surglake.lake import Lake
from surglake.storage import Location
from surglake_schemas.errors import SurglakeError
from surglake_schemas.http import Analysis, Refusal
from surglake_schemas.settings.serve import ServeSettings
from surglake_serving.catalog import Catalog
from surglake_serving.chain import Deployments
from surglake_serving.metrics import Metrics

_ROOT, _VIDEO, _REQUEST, _PROGRESS = "analyses", "video", "analysis.json", "progress.json"
_log = logging.getLogger("surglake.serving")


class AnalysisFolder:
    """The request is written once, and marks the analysis as existing. The video stays until it has ended."""

    def __init__(self, lake: Lake, analysis_id: str) -> None:
        self._folder = lake.root / _ROOT / analysis_id
        self.video, self._request = self._folder / _VIDEO, self._folder / _REQUEST

    def result(self, extension: str) -> Location:
        return self._folder / f"result.{extension}"

    def create(self, analysis: Analysis) -> None:
        self._request.write_bytes(analysis.model_dump_json().encode())

    def read(self) -> Analysis:
        try:
            request, progress = self._request.read_bytes(), self._folder / _PROGRESS
            return Analysis.model_validate_json(progress.read_bytes() if progress.exists() else request)
        except FileNotFoundError:
            raise Refusal(
                404, "There is no such analysis: it may have been deleted, or have expired"
            ) from None

    def update(self, analysis: Analysis) -> bool:
        """False if it has been deleted. Asked after writing, so that a write cannot outlive a deletion."""
        try:
            (self._folder / _PROGRESS).write_bytes(analysis.model_dump_json().encode())
        except FileNotFoundError:
            return False
        if not (exists := self._request.exists()):
            self.delete()
        return exists

    def delete(self) -> None:
        self._request.delete()
        self._folder.delete_folder()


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

    async def begin(self, model: str, analysis_id: str) -> Analysis:
        """Once its video is in place."""
        analysis: Analysis = await self._deployments.ask(
            "background", "inspect", model, analysis_id, timeout_s=None
        )
        await asyncio.to_thread(AnalysisFolder(self._lake, analysis_id).create, analysis)
        self._enqueue(analysis)
        return analysis

    async def resume(self) -> None:
        """Those that an earlier server left unfinished."""
        for analysis_id, files in (await asyncio.to_thread(self._listing)).items():
            if {_VIDEO, _REQUEST} <= files.keys():
                self._enqueue(await asyncio.to_thread(AnalysisFolder(self._lake, analysis_id).read))

    async def expire(self) -> None:
        oldest_ns = time.time_ns() - self._settings.keep_analyses_s * 1e9
        for analysis_id, files in (await asyncio.to_thread(self._listing)).items():
            if analysis_id not in self._unfinished and max(files.values()) < oldest_ns:
                await asyncio.to_thread(AnalysisFolder(self._lake, analysis_id).delete)

    def _listing(self) -> dict[str, dict[str, int]]:
        written_ns: dict[str, dict[str, int]] = defaultdict(dict)
        for file in (self._lake.root / _ROOT).walk():
            written_ns[file.location.parent.name][file.location.name] = file.mtime_ns
        return written_ns

    def _enqueue(self, analysis: Analysis) -> None:
        if analysis.id not in self._unfinished:
            self._unfinished[analysis.id] = task = asyncio.create_task(self._run(analysis))
            task.add_done_callback(lambda _: self._unfinished.pop(analysis.id))

    async def _run(self, analysis: Analysis) -> None:
        folder = AnalysisFolder(self._lake, analysis.id)
        try:
            async with self._turns:
                await self._deployments.ask("background", "analyse", analysis.model, analysis, timeout_s=None)
        except Exception as error:
            if not isinstance(error, SurglakeError):
                _log.exception("Analysis %s failed", analysis.id)
            failed = analysis.model_copy(update={"status": "failed", "error": str(error)})
            await asyncio.to_thread(folder.update, failed)
        await asyncio.to_thread(folder.video.delete)

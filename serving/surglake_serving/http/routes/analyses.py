"""A whole video in, its timeline out."""

import asyncio
import re
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import IO, Annotated, Literal

from fastapi import APIRouter, Depends, Query, Request, Response

from surglake.lake import Lake
from surglake.lake.served import arriving
from surglake.storage import Location
from surglake_schemas.http import ONE_LINE, Analysis, AnalysisSummary, Refusal
from surglake_serving.access import Called, logged_as, needs
from surglake_serving.analysis_folders import AnalysisFolder, all_analyses
from surglake_serving.http.guard import UPLOAD_PATH
from surglake_serving.http.routes.common import ModelName, chunks, new_id, raw_body
from surglake_serving.operations import Operations

_WRITE_BYTES = 16 << 20
_MEDIA_TYPES = {"json": "application/json", "csv": "text/csv"}
FileName = Annotated[
    str | None, Query(min_length=1, max_length=255, pattern=ONE_LINE, description="The file's name, to show")
]
Patient = Annotated[
    str | None, Query(min_length=1, max_length=200, pattern=ONE_LINE, description="So that it can be erased")
]


def _checked(id: str) -> str:
    if not re.fullmatch("[0-9a-f]{32}", id):
        raise Refusal(422, "That is not the id of an analysis, which is 32 hexadecimal digits")
    return id


AnalysisId = Annotated[str, Depends(_checked)]


@asynccontextmanager
async def _received(request: Request, target: Location) -> AsyncIterator[None]:
    """An upload for S3 waits on this disk: behind Serve's proxy, what is not read at once fills memory."""
    with await asyncio.to_thread(
        partial(arriving, target) if target.is_local else tempfile.TemporaryFile
    ) as file:
        held = bytearray()
        async for chunk in chunks(request):
            held += chunk
            if len(held) >= _WRITE_BYTES:
                await asyncio.to_thread(file.write, held)
                held.clear()
        await asyncio.to_thread(file.write, held)
        await asyncio.to_thread(file.flush)
        await asyncio.to_thread(target.sync if target.is_local else partial(_copy, file, target))
        yield


def _copy(file: IO[bytes], target: Location) -> None:
    file.seek(0)
    with target.create() as copy:
        while part := file.read(_WRITE_BYTES):
            copy.write(part)
            copy.flush()  # Otherwise the parts queue in memory.


def router(service: Operations, lake: Lake) -> APIRouter:
    routes = APIRouter(prefix=UPLOAD_PATH, tags=["analyses"])
    uploading: set[str] = set()

    @routes.post("", status_code=202, openapi_extra=raw_body("application/octet-stream"))
    @needs("stream")
    @logged_as("uploaded")
    async def analyse_video(
        request: Request,
        caller: Called,
        model: ModelName = None,
        name: FileName = None,
        patient: Patient = None,
    ) -> Analysis:
        """The body is a video file. It is deleted when its analysis ends."""
        caller.item = analysis_id = new_id()
        uploading.add(analysis_id)
        folder = AnalysisFolder(lake, analysis_id)
        try:
            version = await service.admit_analysis(model, len(uploading))
            async with _received(request, folder.video):
                if patient is not None:
                    await asyncio.to_thread(folder.patient.write_bytes, patient.encode())
                return await service.begin_analysis(version, analysis_id, name)
        except BaseException:
            await asyncio.to_thread(folder.delete)
            raise
        finally:
            uploading.remove(analysis_id)

    @routes.get("")
    @needs("view")
    def list_analyses() -> list[AnalysisSummary]:
        """Newest first."""
        return [*all_analyses(lake)]

    @routes.get("/{id}")
    @needs("view", "stream")
    def get_analysis(id: AnalysisId) -> Analysis:
        return AnalysisFolder(lake, id).read()

    @routes.get(
        "/{id}/result",
        response_class=Response,
        responses={200: {"content": {t: {} for t in _MEDIA_TYPES.values()}}},
    )
    @needs("view", "stream")
    @logged_as("downloaded")
    def get_result(id: AnalysisId, format: Literal["json", "csv"] = "json") -> Response:
        """Every sample, as `surglake predict --out` writes it."""
        folder = AnalysisFolder(lake, id)
        if (analysis := folder.read()).status != "done":
            raise Refusal(409, analysis.error or f"The analysis is still {analysis.status}")
        content = folder.result(format).read_bytes()
        return Response(content, media_type=_MEDIA_TYPES[format], headers={"Cache-Control": "no-store"})

    @routes.delete("/{id}", status_code=204)
    @needs("stream")
    @logged_as("deleted")
    async def delete_analysis(id: AnalysisId) -> None:
        """With its video and result. One that is running stops."""
        folder = AnalysisFolder(lake, id)
        await asyncio.to_thread(folder.read)
        await asyncio.to_thread(folder.delete)
        await service.forget_analysis(id)

    return routes

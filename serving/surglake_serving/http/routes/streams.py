"""Opening, watching and closing streams. Watching keeps no stream alive."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Query, Response

from surglake.graphs.explanation import Explanation
from surglake.video.hiding import Hiding
from surglake_schemas.http import (
    LIVE_DATASET,
    MAX_WAIT_S,
    NewStream,
    PhaseChange,
    StreamDetail,
    StreamSummary,
)
from surglake_serving.access import Called, logged_as, needs
from surglake_serving.http.routes.common import new_id
from surglake_serving.operations import Operations
from surglake_serving.shards import placed

After = Annotated[
    float, Query(allow_inf_nan=False, description="The `time_s` of the last change that you have")
]
Wait = Annotated[float, Query(ge=0, le=MAX_WAIT_S, description="How long to wait, if there is no later one")]


def router(service: Operations) -> APIRouter:
    routes = APIRouter(prefix="/v1/streams", tags=["streams"])

    @routes.post("", status_code=201)
    @needs("stream")
    @logged_as("streamed")
    async def open_stream(request: NewStream, caller: Called) -> StreamDetail:
        """It keeps the model version that it begins with."""
        caller.item = placed(new_id(), request.record_as)
        if request.record_as is not None:
            caller.saw(LIVE_DATASET, request.record_as)
        return await service.open_stream(caller.item, request)

    @routes.get("")
    @needs("view", "stream")
    async def list_streams() -> list[StreamSummary]:
        return await service.stream_summaries()

    @routes.get("/{id}")
    @needs("view", "stream")
    async def get_stream(id: str) -> StreamDetail:
        """Its latest answer, and its timeline so far."""
        return await service.stream_detail(id)

    @routes.get("/{id}/changes")
    @needs("view", "stream")
    async def phase_changes(id: str, after_s: After = -1, wait_s: Wait = 0) -> list[PhaseChange]:
        """Each change of phase, oldest first, as soon as it is decided. None is ever taken back."""
        return await service.phase_changes(id, after_s, wait_s)

    @routes.get(
        "/{id}/frame",
        response_class=Response,
        responses={
            200: {"content": {"image/jpeg": {}, "image/png": {}}},
            204: {"description": "No frame yet"},
        },
    )
    @needs("view")
    async def latest_frame(id: str, reveal: bool = False) -> Response:
        """Black outside the endoscope's picture, and all black while no surgery is seen, unless `reveal`."""
        frame, footage = await service.newest_frame(id)
        if not frame:
            return Response(status_code=204)
        if not reveal:
            frame = await asyncio.to_thread(Hiding.of_sample(footage).jpeg, frame, 0)
        media_type = "image/png" if frame.startswith(b"\x89PNG") else "image/jpeg"
        headers = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
        return Response(frame, media_type=media_type, headers=headers)

    @routes.get("/{id}/explanation")
    @needs("view", "stream")
    async def explain(id: str) -> Explanation:
        """The nodes and edges behind a graph model's latest answer. Frames are answered meanwhile."""
        return await service.explain_stream(id)

    @routes.delete("/{id}", status_code=204)
    @needs("stream")
    @logged_as("closed")
    async def close_stream(id: str) -> None:
        """A recorded stream is in the lake when this returns."""
        await service.close_stream(id)

    return routes

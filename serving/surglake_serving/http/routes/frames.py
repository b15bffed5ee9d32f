"""Images in, answers out: over HTTP, and the same over a WebSocket."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Query, Request, WebSocket, WebSocketDisconnect

from surglake.video.images import check_frame
from surglake_schemas.errors import SurglakeError
from surglake_schemas.http import FRAME_HEADER, FrameAnswer, Graph, Refusal
from surglake_schemas.settings.serve import ServeSettings
from surglake_serving.access import logged_as, needs
from surglake_serving.http.routes.common import ModelName, chunks, raw_body
from surglake_serving.operations import Operations
from surglake_serving.refusals import as_refusal

_PATH = "/v1/streams/{id}/frames"
_IMAGE = raw_body("image/jpeg", "image/png")
_NO_SUCH_STREAM = 4404
Seconds = Annotated[float, Query(allow_inf_nan=False, description="When the frame was taken, on any clock")]


def routers(service: Operations, settings: ServeSettings) -> tuple[APIRouter, APIRouter]:
    over_http, over_websocket = APIRouter(), APIRouter()
    # Its own threads, so that a slow lake cannot hold up a frame.
    checkers = ThreadPoolExecutor(4)

    async def checked(image: bytes) -> bytes:
        await asyncio.get_running_loop().run_in_executor(checkers, check_frame, image, settings.max_pixels)
        return image

    async def image_in(request: Request) -> bytes:
        return await checked(b"".join([chunk async for chunk in chunks(request)]))

    @over_http.post(_PATH, tags=["streams"], openapi_extra=_IMAGE)
    @needs("stream")
    @logged_as(None)
    async def send_frame(id: str, time_s: Seconds, request: Request) -> FrameAnswer:
        """Show a JPEG or PNG frame. Frames between samples cost no inference; a retried frame counts once."""
        return await service.push_frame(id, await image_in(request), time_s)

    @over_http.post("/v1/graphs", tags=["graphs"], openapi_extra=_IMAGE)
    @needs("stream")
    @logged_as(None)
    async def scene_graph(request: Request, model: ModelName = None) -> Graph:
        """The scene graph of one image, by a served model's segmenter."""
        return await service.graph_of_image(model, await image_in(request))

    async def answer(stream_id: str, message: bytes | None) -> FrameAnswer:
        if message is None or len(message) < FRAME_HEADER.size:
            raise Refusal(422, "A message is binary: time_s as a big-endian float64, then a JPEG or PNG")
        if len(message) - FRAME_HEADER.size > settings.max_body_mb * 1e6:
            raise Refusal(413, f"The frame is larger than the limit of {settings.max_body_mb:g} MB")
        [time_s] = FRAME_HEADER.unpack_from(message)
        return await service.push_frame(stream_id, await checked(message[FRAME_HEADER.size :]), time_s)

    @over_websocket.websocket(_PATH)
    @needs("stream")
    async def send_frames(socket: WebSocket, id: str) -> None:
        await socket.accept()
        # A socket that says nothing would hold one of the open requests for ever.
        with suppress(WebSocketDisconnect):
            while True:
                try:
                    message = await asyncio.wait_for(socket.receive(), settings.idle_timeout_s)
                except TimeoutError:
                    return await socket.close(reason="Idle")
                if message["type"] != "websocket.receive":
                    return None
                try:
                    await socket.send_text((await answer(id, message.get("bytes"))).model_dump_json())
                except (SurglakeError, OSError) as error:
                    refusal = as_refusal(error)
                    await socket.send_json({"status": refusal.status, "detail": refusal.detail})
                    if refusal.status == 404:
                        return await socket.close(_NO_SUCH_STREAM)

    return over_http, over_websocket

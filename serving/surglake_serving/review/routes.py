"""The page's addresses. Names travel in the query, since they may hold slashes."""

from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Body, Query, Request, Response
from fastapi.responses import FileResponse, JSONResponse
from fastapi.routing import APIRoute

from surglake.lake import Lake
from surglake.reporting.palette import COLOURS
from surglake.reporting.report import ASSETS
from surglake_schemas.errors import SurglakeError
from surglake_schemas.http import Refusal
from surglake_schemas.records import Interval
from surglake_serving.access import Called, logged_as, needs
from surglake_serving.refusals import as_refusal, refuse
from surglake_serving.review import corrections
from surglake_serving.review.case_routes import add_case_routes
from surglake_serving.review.label_routes import add_label_routes
from surglake_serving.review.labelling_routes import add_labelling_routes
from surglake_serving.review.library import Library
from surglake_serving.review.lookups import LookUp, Question
from surglake_serving.review.playback import playback_fps
from surglake_serving.review.surgery import Surgeries

_FOLDERS = {"page": Path(__file__).with_name("page"), "charts": ASSETS}
_MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    # Frames and labels must not linger in a browser's cache, where `erase` cannot reach them.
    "Cache-Control": "no-store",
}

FrameIndex = Annotated[int, Query(ge=0, lt=2**63)]


class _Route(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def answer(request: Request) -> Response:
            try:
                response = await handle(request)
            except (SurglakeError, OSError) as error:
                refusal = as_refusal(error)
                response = refuse(refusal.status, refusal.detail)
            response.headers.update(_HEADERS)
            return response

        return answer


def _image(content: bytes | None, media_type: str) -> Response:
    return Response(status_code=204) if content is None else Response(content, media_type=media_type)


def router(lake: Lake, look_up: LookUp, recordings: str | None = None) -> APIRouter:
    """These routes serve the page alone and may change with it, so they stay out of the OpenAPI document."""
    routes = APIRouter(route_class=_Route, include_in_schema=False)
    library, surgeries = Library(lake), Surgeries(lake)
    assets = {
        (folder, file.name): file
        for folder, path in _FOLDERS.items()
        for file in path.iterdir()
        if file.suffix in _MEDIA_TYPES
    }

    async def looked_up(question: Question, *arguments: Any) -> Response:
        return Response(await look_up(question, *arguments), media_type="application/json")

    @routes.get("/")
    def page() -> Response:
        return FileResponse(_FOLDERS["page"] / "index.html")

    @routes.get("/review/assets/{folder}/{name}")
    def asset(folder: str, name: str) -> Response:
        if (file := assets.get((folder, name))) is None:
            raise Refusal(404, "The page has no such file")
        return FileResponse(file, media_type=_MEDIA_TYPES[file.suffix])

    @routes.get("/review/api/palette")
    @logged_as(None)
    def palette() -> Response:
        return JSONResponse(COLOURS)

    @routes.get("/review/api/datasets")
    def datasets() -> Response:
        return JSONResponse(library.datasets())

    @routes.get("/review/api/videos")
    async def videos(dataset: str) -> Response:
        return await looked_up("videos", dataset)

    @routes.get("/review/api/overview")
    async def overview(dataset: str, model: str) -> Response:
        return await looked_up("overview", dataset, model)

    @routes.get("/review/api/durations")
    async def durations(dataset: str, model: str | None = None) -> Response:
        return await looked_up("durations", dataset, model)

    @routes.get("/review/api/compare")
    async def compare(
        dataset: str, model: Annotated[list[str], Query()], split: str = "test", protocol: str = "strict"
    ) -> Response:
        return await looked_up("compare", dataset, model, split, protocol)

    @routes.get("/review/api/surgery")
    def surgery(
        dataset: str, video: str, caller: Called, annotator: corrections.Name | None = None
    ) -> Response:
        found = surgeries.video(dataset, video)
        blind_for = annotator and caller.author(annotator)
        fps = playback_fps(found) if found.source or recordings else None
        return JSONResponse(surgeries.describe(found, blind_for) | {"playback_fps": fps})

    @routes.get("/review/api/playback")
    async def playback(dataset: str, video: str, first: FrameIndex, reveal: bool = False) -> Response:
        return await looked_up("playback", dataset, video, first, recordings, reveal)

    @routes.post("/review/api/disagreements")
    @needs("view")
    def disagreements(
        dataset: str,
        video: str,
        model: str,
        labels: Annotated[list[Interval], Body()],
        other: str | None = None,
    ) -> Response:
        return JSONResponse(surgeries.disagreements(dataset, video, model, labels, other))

    @routes.get("/review/api/thumbnail")
    def thumbnail(dataset: str, video: str) -> Response:
        return _image(surgeries.pictures.thumbnail(dataset, video), "image/jpeg")

    @routes.get("/review/api/frame")
    def frame(dataset: str, video: str, frame_index: FrameIndex, reveal: bool = False) -> Response:
        if (picture := surgeries.pictures.frame(dataset, video, frame_index, reveal)) is None:
            return Response(status_code=204)
        return Response(
            picture.jpeg, media_type="image/jpeg", headers={"X-Hidden": str(int(picture.is_hidden))}
        )

    @routes.get("/review/api/mask")
    def mask(dataset: str, video: str, source: str, frame_index: FrameIndex) -> Response:
        return _image(surgeries.mask(dataset, video, source, frame_index), "image/png")

    @routes.get("/review/api/graph")
    def graph(dataset: str, video: str, source: str, frame_index: FrameIndex) -> Response:
        return JSONResponse(surgeries.graph(dataset, video, source, frame_index))

    @routes.get("/review/api/why")
    async def why(dataset: str, video: str, model: str, time_s: corrections.Seconds) -> Response:
        return await looked_up("why", dataset, video, model, time_s)

    add_case_routes(routes, look_up)
    add_label_routes(routes, lake, surgeries.video)
    add_labelling_routes(routes, lake, surgeries, looked_up)
    return routes

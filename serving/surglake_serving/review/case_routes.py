"""The addresses of `cases`, which answers in the background."""

import json
from urllib.parse import quote

from fastapi import APIRouter, Response
from fastapi.responses import HTMLResponse

from surglake.reporting.file_names import report_name
from surglake_serving.access import Called
from surglake_serving.review.corrections import Seconds
from surglake_serving.review.lookups import LookUp


def add_case_routes(routes: APIRouter, look_up: LookUp) -> None:
    @routes.get("/review/api/cohort")
    async def cohort(dataset: str) -> Response:
        return Response(await look_up("cohort", dataset), media_type="application/json")

    @routes.get("/review/api/report")
    async def report(dataset: str, video: str, reveal: bool = False) -> Response:
        disposition = f"attachment; filename*=UTF-8''{quote(report_name(video))}"
        page = json.loads(await look_up("report", dataset, video, reveal))
        return HTMLResponse(page, headers={"Content-Disposition": disposition})

    @routes.get("/review/api/similar")
    async def similar(
        caller: Called, dataset: str, video: str, time_s: Seconds, model: str | None = None
    ) -> Response:
        moments = await look_up("similar", dataset, video, time_s, model)
        for moment in json.loads(moments):
            caller.saw(dataset, moment["video_id"])
        return Response(moments, media_type="application/json")

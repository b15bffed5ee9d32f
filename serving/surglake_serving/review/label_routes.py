"""The addresses with which the page corrects one video's phases."""

from collections.abc import Callable

from fastapi import APIRouter, Response
from fastapi.responses import JSONResponse

from surglake.lake import Lake
from surglake_schemas.records import Video
from surglake_serving.review import corrections


def add_label_routes(routes: APIRouter, lake: Lake, find_video: Callable[[str, str], Video]) -> None:
    @routes.put("/review/api/labels")
    def labels(dataset: str, video: str, correction: corrections.Correction) -> Response:
        corrections.save(lake, find_video(dataset, video), correction)
        return JSONResponse(corrections.current_labels(lake, find_video(dataset, video)))

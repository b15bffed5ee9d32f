"""The addresses with which the page corrects one video's phases."""

from collections.abc import Callable
from typing import Annotated, TypeVar

from fastapi import APIRouter, Depends, Response
from fastapi.responses import JSONResponse

from surglake.lake import Lake
from surglake_schemas.records import Video
from surglake_serving.access import Called, Caller, needs
from surglake_serving.review import corrections
from surglake_serving.review.corrections import Change, Correction, Restoration

Changed = TypeVar("Changed", bound=Change)


def _signed(change: Changed, caller: Caller) -> Changed:
    return change.model_copy(update={"author": caller.author(change.author)})


def add_label_routes(routes: APIRouter, lake: Lake, find_video: Callable[[str, str], Video]) -> None:
    """A change is answered with the version that holds it, or with 409 if another was saved first."""

    def named_video(dataset: str, video: str) -> Video:
        return find_video(dataset, video)

    Named = Annotated[Video, Depends(named_video)]

    def saved(video: Video, version: int) -> Response:
        corrections.update_video(lake, video)
        video = find_video(video.dataset, video.video_id)
        return JSONResponse(corrections.current_labels(lake, video, version))

    @routes.get("/review/api/labels")
    def labels(video: Named) -> Response:
        return JSONResponse(corrections.current_labels(lake, video))

    @routes.get("/review/api/labels/history")
    def history(video: Named) -> Response:
        return JSONResponse(corrections.history(lake, video))

    @routes.put("/review/api/labels")
    @needs("label")
    def correct(video: Named, correction: Correction, caller: Called) -> Response:
        return saved(video, corrections.correct(lake, video, _signed(correction, caller)))

    @routes.put("/review/api/labels/restore")
    @needs("label")
    def restore(video: Named, change: Restoration, caller: Called) -> Response:
        return saved(
            video, lake.labels.restore(video.dataset, video.video_id, **_signed(change, caller).model_dump())
        )

    @routes.put("/review/api/labels/clear")
    @needs("label")
    def clear(video: Named, change: Change, caller: Called) -> Response:
        return saved(
            video, lake.labels.clear(video.dataset, video.video_id, **_signed(change, caller).model_dump())
        )

    @routes.put("/review/api/labels/file")
    @needs("label")
    def follow_file(video: Named, change: Change, caller: Called) -> Response:
        return saved(
            video,
            lake.labels.follow_file(video.dataset, video.video_id, **_signed(change, caller).model_dump()),
        )

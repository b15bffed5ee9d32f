"""The addresses of the Label view, and of timestamps, blind labels and splits. Any PUT may be sent twice."""

from collections.abc import Awaitable, Callable
from typing import Annotated, Literal

from fastapi import APIRouter, Body, Depends, Query, Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field

from surglake.lake import Lake
from surglake.lake.added_phases import declare_phases, withdraw_phase
from surglake.lake.splits import choose_split
from surglake.upkeep.phase_names import rename_phase
from surglake_schemas.errors import UsageError
from surglake_schemas.records import Split, Video
from surglake_serving.access import Called, logged_as, needs
from surglake_serving.review import annotations
from surglake_serving.review.corrections import Change, Correction, Name, Seconds
from surglake_serving.review.surgery import Surgeries

_MOST_NAMES, _MOST_SKIPPED, _MOST_SUGGESTED = 1000, 5000, 200
Kind = Literal["phases", "tools"]


class Tags(BaseModel):
    author: Name
    time_s: Seconds
    tools: dict[Name, bool] = Field(max_length=_MOST_NAMES, description="None at all untags the frame.")


class Timestamp(BaseModel):
    author: Name
    time_s: Seconds
    phase: Name | None


def add_labelling_routes(
    routes: APIRouter, lake: Lake, surgeries: Surgeries, looked_up: Callable[..., Awaitable[Response]]
) -> None:
    def named_video(dataset: str, video: str) -> Video:
        return surgeries.video(dataset, video)

    Named = Annotated[Video, Depends(named_video)]

    @routes.get("/review/api/progress")
    async def progress(dataset: str) -> Response:
        return await looked_up("progress", dataset)

    @routes.get("/review/api/learning-curve")
    async def learning_curve(dataset: str) -> Response:
        return await looked_up("learning_curve", dataset)

    @routes.post("/review/api/suggestions")
    @needs("view")
    @logged_as(None)
    async def suggestions(
        dataset: str,
        what: str,
        count: Annotated[int, Query(ge=1, le=_MOST_SUGGESTED)],
        skip: Annotated[list[tuple[str, Seconds]], Body(max_length=_MOST_SKIPPED)],
    ) -> Response:
        return await looked_up("suggestions", dataset, what, count, skip)

    @routes.get("/review/api/moment")
    def moment(video: Named, time_s: Seconds) -> Response:
        return JSONResponse(surgeries.moment(video, time_s))

    @routes.get("/review/api/guess")
    async def guess(video: Named, what: Kind, time_s: Seconds) -> Response:
        return await looked_up(f"{what}_guess", video.dataset, video.video_id, time_s)

    @routes.put("/review/api/tags", status_code=204)
    @needs("label")
    def tag(video: Named, tags: Tags, caller: Called) -> None:
        lake.tags.save(video.dataset, video.video_id, tags.time_s, tags.tools, caller.author(tags.author))

    @routes.put("/review/api/timestamps", status_code=204)
    @needs("label")
    def mark(video: Named, mark: Timestamp, caller: Called) -> None:
        annotations.set_timestamp(lake, video, mark.time_s, mark.phase, caller.author(mark.author))

    @routes.get("/review/api/own-labels")
    def own_labels(video: Named, annotator: Name, caller: Called) -> Response:
        return JSONResponse(annotations.own_labels(lake, video, caller.author(annotator)))

    @routes.put("/review/api/own-labels")
    @needs("label")
    def save_own_labels(video: Named, change: Correction, caller: Called) -> Response:
        author = caller.author(change.author)
        annotations.save_own_labels(lake, video, change.model_copy(update={"author": author}))
        return JSONResponse(annotations.own_labels(lake, video, author))

    @routes.put("/review/api/own-labels/clear")
    @needs("label")
    def withdraw_own_labels(video: Named, change: Change, caller: Called) -> Response:
        return save_own_labels(video, Correction(**change.model_dump(), segments=[]), caller)

    @routes.get("/review/api/agreement")
    async def agreement(dataset: str, video: str | None = None, model: str | None = None) -> Response:
        return await looked_up("agreement", dataset, video, model)

    @routes.get("/review/api/split")
    async def consequences(video: Named) -> Response:
        return await looked_up("consequences", video.dataset, video.video_id)

    @routes.put("/review/api/split", status_code=204)
    @needs("label")
    def move(video: Named, split: Annotated[Split, Body(embed=True)]) -> None:
        choose_split(lake, video.dataset, video.video_id, split)

    @routes.put("/review/api/names", status_code=204)
    @needs("label")
    def add_names(
        dataset: str, kind: Kind, names: Annotated[list[Name], Body(max_length=_MOST_NAMES)]
    ) -> None:
        lake.dataset(dataset)
        if kind == "phases":
            declare_phases(lake.rows, dataset, names)
        else:
            lake.tags.name_tools(dataset, names, keep_others=True)

    @routes.put("/review/api/names/remove", status_code=204)
    @needs("label")
    def remove_name(dataset: str, kind: Kind, name: Annotated[Name, Body(embed=True)]) -> None:
        others = [tool for tool in lake.dataset(dataset).tools if tool != name]
        if kind == "phases":
            withdraw_phase(lake.rows, dataset, name)
        elif name in lake.tags.name_tools(dataset, others):
            raise UsageError(f"{name!r} stays, since labels or tags use it")

    # Whoever reads the live answers will see a phase's new name, so this is for an administrator.
    @routes.put("/review/api/names/rename", status_code=204)
    def rename(dataset: str, kind: Kind, name: Annotated[Name, Body()], to: Annotated[Name, Body()]) -> None:
        if kind == "phases":
            rename_phase(lake, dataset, name, to)
        else:
            lake.tags.rename_tool(dataset, name, to)

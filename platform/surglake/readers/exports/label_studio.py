"""Label Studio's JSON and JSON-MIN, of a project with TimelineLabels.

Its frames count from 1, and a range includes its end. They count at the project's rate, not the video's.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from pydantic import BaseModel, Field, TypeAdapter

from surglake.readers.exports.note import NOTE_KEY, Note
from surglake.readers.exports.track import Track, number, timeline
from surglake.readers.folder import VIDEO_SUFFIXES
from surglake.readers.names import fold
from surglake_schemas.errors import SurglakeError
from surglake_schemas.records import Interval

CONTROL = "phases"
"""The name of the TimelineLabels in what `labels export` writes."""
_USUAL_RATES = (24, 25, 30, 50, 60, 23.976, 29.97, 59.94)
_SAME_RATE = 0.002


class _Range(BaseModel):
    start: float = Field(ge=0, le=1e9)
    end: float = Field(ge=0, le=1e9)


class _Value(BaseModel):
    ranges: list[_Range] = Field([], max_length=100_000)
    timelinelabels: list[str] = Field([], max_length=10)
    framesCount: float | None = Field(None, ge=0, le=1e9)
    duration: float | None = Field(None, ge=0, le=1e9)


class _Result(BaseModel):
    from_name: str = ""
    origin: str | None = None
    value: _Value = _Value()


class _Annotation(BaseModel):
    result: list[_Result] = []
    completed_by: int | str | dict[str, Any] | None = None
    was_cancelled: bool = False
    ground_truth: bool = False

    @property
    def annotator(self) -> str:
        who = self.completed_by
        who = (who.get("email") or who.get("id")) if isinstance(who, dict) else who
        return f"annotator {who}" if isinstance(who, int) else str(who or "")


class _Task(BaseModel):
    data: dict[str, Any]
    annotations: list[_Annotation] = []


def read(document: Any, file: str, given_fps: float | None) -> list[Track]:
    listed = document if isinstance(document, list) else [document]
    tasks = TypeAdapter(list[_Task]).validate_python([_in_full(task) for task in listed])
    shown = [_shown_rate(task) for task in tasks]
    # A project has one rate, unless its tasks each bring their own.
    rates = {fps for fps in shown if fps}
    common = rates.pop() if len(rates) == 1 else None
    tracks = []
    for task, fps in zip(tasks, shown, strict=True):
        note = Note.read(text) if isinstance(text := task.data.get(NOTE_KEY), str) else None
        fps = fps or (note and note.rate) or given_fps or _stated_rate(task.data) or common
        found = list(_tracks(task, file, fps or 1, note))
        for track in found:
            track.videos = [*([note.video] if note else []), *_video_names(task.data)]
            if not fps:
                track.problems.append(
                    f"{file} does not show its project's frame rate. Give the frameRate of its Video "
                    "tag, which is 24 if it has none: the option `source_fps=24`"
                )
            elif given_fps and abs(given_fps / fps - 1) > _SAME_RATE:
                track.problems.append(
                    f"{file} shows that its frames count at {fps:g} fps, and not at {given_fps:g}: "
                    "leave out the option `source_fps`"
                )
        tracks += found
    return tracks


def _tracks(task: _Task, file: str, fps: float, note: Note | None) -> Iterator[Track]:
    done = [annotation for annotation in task.annotations if not annotation.was_cancelled]
    for annotation in done:
        by_control: dict[str, list[Interval]] = defaultdict(list)
        # A result with no ranges is a phantom, or of another kind of control.
        for result in annotation.result:
            is_guess = result.origin == "prediction"
            by_control[result.from_name] += [
                Interval((span.start - 1) / fps, span.end / fps, name, "model" if is_guess else "file")
                for span in result.value.ranges
                for name in result.value.timelinelabels
            ]
        annotators = [annotation.annotator]
        if note and len(done) == 1:
            annotators = [
                note.annotator
            ]  # Label Studio credits an imported annotation to whoever imports it.
        elif annotation.ground_truth:
            annotators.append("")
        for control, intervals in by_control.items():
            if note and control == CONTROL:
                intervals = note.applied(intervals)
            elif all(round((i.end_s - i.start_s) * fps) == 1 for i in intervals):
                intervals = [i._replace(end_s=i.start_s) for i in intervals]
            for annotator in dict.fromkeys(annotators) if intervals else ():
                yield Track(
                    timeline(file, intervals), [], control, annotator, 1.01 / fps, is_literal=bool(note)
                )


def _in_full(task: Any) -> Any:
    """JSON-MIN has a row for each annotation, with the task's data and each control's values side by side."""
    if not isinstance(task, dict) or "data" in task:
        return task
    results = [
        {"from_name": control, "value": value}
        for control, values in task.items()
        if isinstance(values, list)
        for value in values
        if isinstance(value, dict)
    ]
    if NOTE_KEY in task:
        raise SurglakeError("JSON-MIN does not say which segments are still a model's: export it as JSON")
    return {"data": task, "annotations": [{"result": results, "completed_by": task.get("annotator")}]}


def _shown_rate(task: _Task) -> float | None:
    for value in (result.value for annotation in task.annotations for result in annotation.result):
        if (count := value.framesCount) and (duration_s := value.duration):
            rates = (*_USUAL_RATES, max(1, round(count / duration_s)))
            # The count is rounded to a whole frame.
            return next((fps for fps in rates if abs(count - fps * duration_s) <= 1), count / duration_s)
    return None


def _stated_rate(data: dict[str, Any]) -> float | None:
    """For `frameRate="$fps"`."""
    rates = (number(value, key) for key, value in data.items() if fold(key) in ("fps", "framerate"))
    return next((fps for fps in rates if fps > 0), None)


def _video_names(data: dict[str, Any]) -> list[str]:
    urls = [url for url in (data.get("video"), *data.values()) if isinstance(url, str)]
    for url in urls:
        try:
            parts = urlsplit(url)
        except ValueError:
            continue
        path = parse_qs(parts.query).get("d", [unquote(parts.path)])[0]
        if PurePosixPath(path).suffix.lower() in VIDEO_SUFFIXES:
            # An upload gets a random prefix.
            return [re.sub(r"^.*/upload/(?:\d+/)?(?:[0-9a-f]{8}-)?", "", path)]
    return []

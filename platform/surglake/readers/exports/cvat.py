"""CVAT's XML, of a job, a task or a project. A run of frames with one tag is a segment."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np

from surglake.readers.exports.track import Track, number, timeline
from surglake.readers.folder import IMAGE_SUFFIXES
from surglake.readers.intervals import sampling_step, spans
from surglake.readers.names import frame_number
from surglake_schemas.errors import SurglakeError
from surglake_schemas.records import Interval, Origin

TAGS, SHAPES = "tags", "shapes"
_HOLDS_PHASES = re.compile(r"(surgical[ _-]?)?(phase|step)s?", re.IGNORECASE)
"""A label of this name has the phase in an attribute."""


class _Mark(NamedTuple):
    task: str | None
    folder: str | None
    """Of the image, if the task is made of image files."""
    frame: float
    label: str
    element: Element


def read(root: Element, file: str, wanted_title: str | None) -> list[Track]:
    """Boxes and other shapes mostly outline tools, and so count only if they are asked for."""
    tasks = {task.findtext("id"): task for task in root.iterfind("meta/project/tasks/task")}
    frames: dict[tuple[str | None, str | None, str], dict[tuple[str, Origin], set[float]]]
    frames, left_out = defaultdict(lambda: defaultdict(set)), 0
    for task_id, folder, frame, name, element in _marks(root):
        title = TAGS if element.tag == "tag" else SHAPES
        if _HOLDS_PHASES.fullmatch(name) and (value := element.findtext("attribute")) is not None:
            title, name = name, "" if value == "__undefined__" else value
        if title == SHAPES and wanted_title != SHAPES:
            left_out += 1
        else:
            frames[task_id, folder, title][name, "model" if element.get("source") == "auto" else "file"].add(
                frame
            )
    tracks = []
    for (task_id, folder, title), by_name in frames.items():
        about = tasks.get(task_id, next(iter([*root.findall("meta/task"), *root.findall("meta/job")]), root))
        tracks.append(_track(file, by_name, about, folder))
        tracks[-1].title = title
        if not tasks:
            tracks[-1].videos += filter(None, [root.findtext("meta/source")])
    for first in tracks[:1] if left_out else ():
        first.warnings.append(
            f"{file}: {left_out} shapes were left out. If they mark phases, "
            f"give the setting `label_track={SHAPES}`"
        )
    return tracks


def _track(
    file: str, frames: dict[tuple[str, Origin], set[float]], about: Element, folder: str | None
) -> Track:
    every = np.array(sorted(set().union(*frames.values())))
    if folder is None:
        stated = re.search(r"step=([1-9]\d{0,8})", about.findtext("frame_filter", ""))
        step = float(stated[1] if stated else 1)
    else:
        step = sampling_step(every)
    intervals = [
        Interval(run.start_s, run.end_s, name, origin)
        for (name, origin), numbers in frames.items()
        for run in spans(np.array(sorted(numbers)), step)
    ]
    annotation = timeline(
        file, intervals, in_frames=True, first_frame=0 if folder is None else None, step=step
    )
    videos = [name for name in (folder, about.findtext("source"), about.findtext("name")) if name]
    last = about.findtext("stop_frame") if folder is None else None
    frame_count = int(number(last, "stop_frame")) + 1 if last else None
    annotator = about.findtext("assignee/username", "")
    return Track(annotation, videos, annotator=annotator, slack=0, frame_count=frame_count)


def _marks(root: Element) -> Iterator[_Mark]:
    is_video = root.findtext("meta//mode") == "interpolation"
    for image in root.iterfind("image"):
        # A project counts ids on from task to task, while a name holds the number in its own video.
        path = PurePosixPath(image.get("name", ""))
        if (frame := frame_number(path.name)) is None and len(image):
            raise SurglakeError(f"the image {path.name[:40]!r} has no frame number in its name")
        is_file = path.suffix.lower() in IMAGE_SUFFIXES and not is_video
        folder = "/".join(path.parent.parts) if is_file else None
        for element in image:
            yield _Mark(image.get("task_id"), folder, frame or 0, element.get("label", ""), element)
    for parent in (root, *root.iterfind("track")):
        for element in parent.iterfind("*[@frame]"):
            if parent.get("task_id") or element.get("task_id"):
                raise SurglakeError("it holds the tracks of a whole project: export each task by itself")
            if element.get("outside") != "1":
                label = element.get("label") or parent.get("label", "")
                yield _Mark(None, None, number(element.get("frame"), "a frame"), label, element)

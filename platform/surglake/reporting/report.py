"""The HTML report: one file that holds its data, its styles and the review page's charts."""

import base64
import html
import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from surglake.lake import Lake
from surglake.lake.completeness import FILE_GAPS, Gaps
from surglake.lake.hiding import hiding_for, shown_frames
from surglake.lake.reports import report_folder
from surglake.reporting import tables
from surglake.reporting.description import describe
from surglake.reporting.stills import small_jpeg
from surglake.scoring.result import Result
from surglake.storage import Location
from surglake.timeline import phase_seconds
from surglake_schemas.errors import ErasedError, UsageError
from surglake_schemas.records import fingerprint

ASSETS = Path(__file__).with_name("assets")
STILLS_PER_VIDEO = 8
FORMATS = (".html", ".md", ".tex", ".csv", ".json")

_PAGE = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; script-src 'unsafe-inline' data:; style-src 'unsafe-inline'; img-src data:">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<link rel="icon" href="data:,">
<style>{style}</style>
<script type="importmap">{imports}</script>
<script type="application/json" id="data">{data}</script>
<script type="module">import "report.js";</script>
</head>
<body><main><noscript><pre>{text}</pre></noscript></main></body>
</html>
"""

Stills = Mapping[str, Sequence[bytes]]


def save_report(lake: Lake, result: Result, stills: Stills | None = None) -> Location:
    """Write the report into the lake, in place of an earlier one of the same evaluation."""
    first, *others = (run.name for run in result.runs)
    name = "-".join(
        [first, *([f"vs-{fingerprint(others)[:6]}"] if others else []), str(result.split), result.protocol]
    )
    target = report_folder(lake.root, result.dataset) / f"{name}.html"
    write_result(result, target, stills)
    try:  # An erasure deletes the reports that it finds, and this one may have come after.
        lake.erased().refuse(
            {"dataset": result.dataset, "video_id": v} for v in result.runs[0].scores.per_video
        )
    except ErasedError:
        target.delete()
        raise
    return target


def check_format(path: str | os.PathLike[str] | Location) -> Location:
    target = Location.of(path)
    if target.suffix not in FORMATS:
        raise UsageError(f"Cannot write {target.name}: end the name in one of {', '.join(FORMATS)}")
    return target


def write_result(
    result: Result, path: str | os.PathLike[str] | Location, stills: Stills | None = None
) -> None:
    """The report, Markdown, LaTeX, CSV or JSON, by extension."""
    target = check_format(path)
    writers = {
        ".html": lambda _: _report(result, stills or {}),
        ".md": tables.markdown,
        ".tex": tables.latex,
        ".csv": tables.spreadsheet,
        ".json": lambda described: json.dumps(described, indent=2),
    }
    target.write_bytes(writers[target.suffix](describe(result)).encode())


def read_stills(lake: Lake, result: Result) -> Stills:
    """Small frames from evenly spaced moments of each scored video. They show patients."""
    frames, stills = lake.frames(result.dataset), {}
    for video in frames.keys() & result.videos:
        positions = ((np.arange(STILLS_PER_VIDEO) + 0.5) * len(frames[video]) / STILLS_PER_VIDEO).astype(int)
        shown = shown_frames(frames[video], positions.tolist(), hiding_for(lake, result.dataset, video))
        stills[video] = list(map(small_jpeg, shown))
    return stills


def _data_url(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def _timeline(result: Result, video: str) -> dict[str, Any]:
    lanes: list[dict[str, Any]] = [{"name": "Truth", "segments": result.truths[video]}]
    for first, *_ in result.recipes:
        name, accuracy = (
            f"{first.name} (offline)" if first.offline else first.name,
            first.scores.per_video[video]["accuracy"],
        )
        said = first.answers[video]
        lanes.append(
            {
                "name": name,
                "segments": said.segments(),
                "footage": said.footage_segments(),
                "accuracy": accuracy,
            }
        )
    ends_s = (part[1] for lane in lanes for part in (*lane["segments"], *lane.get("footage", ())))
    return {"video": video, "duration_s": max(ends_s), "lanes": lanes}


def _durations(result: Result, timelines: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Truth and models are timed over the same stretches, and only where those are the whole surgery."""
    return [
        {"video": timeline["video"], "phase": phase, "group": lane["name"], "seconds": seconds}
        for timeline in timelines
        if Gaps.of(truth := result.truths[timeline["video"]], timeline["duration_s"]).are_within(FILE_GAPS)
        for lane in timeline["lanes"]
        for phase, seconds in phase_seconds(lane["segments"], truth).items()
    ]


def _report(result: Result, stills: Stills) -> str:
    described = describe(result)
    title = ", ".join(map(tables.model_label, described["models"]))
    timelines = [_timeline(result, video) for video in result.videos if video in result.truths]
    data = {
        "title": title,
        "subtitle": tables.headline(described),
        "result": described,
        "timelines": timelines,
        "durations": _durations(result, timelines),
        "images": [
            (video, [_data_url("image/jpeg", jpeg) for jpeg in jpegs]) for video, jpegs in stills.items()
        ],
    }
    # A module in a data: address has no folder, so its neighbours are imported by bare name.
    modules = {
        file.name: file.read_bytes().replace(b'from "./', b'from "') for file in sorted(ASSETS.glob("*.js"))
    }
    return _PAGE.format(
        title=html.escape(title),
        style=(ASSETS / "charts.css").read_text("utf-8"),
        imports=json.dumps(
            {"imports": {name: _data_url("text/javascript", js) for name, js in modules.items()}}
        ),
        # No name may close the script element that holds it.
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
        text=html.escape(tables.markdown(described)),
    )

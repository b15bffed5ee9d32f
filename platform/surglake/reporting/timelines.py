"""One video's timeline as a file, in the format that its extension names."""

import html
import io
import json
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from surglake.reporting.captions import byline, clock
from surglake.reporting.palette import FOOTAGE_STYLES, phase_colour
from surglake.reporting.spreadsheet import csv_text
from surglake.storage import Location
from surglake.timeline import Output, Timeline
from surglake_schemas.errors import UsageError
from surglake_schemas.outputs import OUTPUTS

_DECIMALS = 6


def timeline_csv(timeline: Timeline) -> str:
    return csv_text(timeline_rows(timeline))


def timeline_rows(timeline: Timeline) -> list[Sequence[object]]:
    """A header, and a row for each sample."""
    columns = {
        "time_s": Output(timeline.times_s),
        "phase": Output(timeline.phase_ids, tuple(timeline.phases)),
        "confidence": Output(timeline.confidence),
        "mode": Output(np.full(len(timeline), int(timeline.offline)), ("online", "offline")),
        **_columns("p", Output(timeline.probabilities, tuple(timeline.phases))),
    }
    for name in OUTPUTS:
        if name in timeline.outputs:
            columns |= _columns(name, timeline.outputs[name])
    rows = zip(*(column.tolist(_DECIMALS) for column in columns.values()), strict=True)
    return [list(columns), *rows]


def _columns(name: str, output: Output) -> dict[str, Output]:
    """Scores take a column each: `tools` becomes `tool_Grasper`, `tool_Hook` and so on."""
    if not output.is_scores:
        return {name: output}
    scores = zip(output.names, output.values.T, strict=True)
    return {f"{name.removesuffix('s')}_{each}": Output(values) for each, values in scores}


def timeline_json(timeline: Timeline) -> dict[str, object]:
    return {
        "model": timeline.model,
        "offline": timeline.offline,
        "fps": timeline.fps,
        "phases": timeline.phases,
        "warnings": list(timeline.warnings),
        "segments": [{"start_s": s.start_s, "end_s": s.end_s, "phase": s.name} for s in timeline.segments()],
        "footage_segments": [
            {"start_s": s.start_s, "end_s": s.end_s, "footage": s.name} for s in timeline.footage_segments()
        ],
        "samples": _samples(timeline),
    }


def _samples(timeline: Timeline) -> list[dict[str, Any]]:
    """The probabilities are a list, in the order of `phases`."""
    return [
        sample | {"probabilities": sample["probabilities"] and list(sample["probabilities"].values())}
        for sample in timeline.samples(_DECIMALS)
    ]


def _chapters(timeline: Timeline) -> str:
    def stamp(time_s: float) -> str:
        seconds, milliseconds = divmod(round(1000 * time_s), 1000)
        return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}.{milliseconds:03}"

    cues = (
        f"{number}\n{stamp(start_s)} --> {stamp(end_s)}\n{html.escape(' '.join(name.split()), quote=False)}\n"
        for number, (start_s, end_s, name, _) in enumerate(timeline.segments(), 1)
    )
    return "\n".join([f"WEBVTT - Phases by {byline(timeline)}\n", *cues])


def _ribbon_png(timeline: Timeline) -> bytes:
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

    segments, marks = timeline.segments(), timeline.footage_segments()
    lanes = [
        (name, phase_colour(index), 1.0, [s for s in segments if s.name == name])
        for index, name in enumerate(timeline.phases)
    ]
    lanes += [(*style, [s for s in marks if s.name == kind]) for kind, style in FOOTAGE_STYLES.items()]
    lanes = [lane for lane in lanes if lane[-1]]
    figure = Figure((11, 2.6 + 0.25 * len(lanes)), layout="constrained")
    ribbon, rows, curve = figure.subplots(3, sharex=True, height_ratios=(1.6, len(lanes), 3.5))
    for row, (_, colour, height, stretches) in enumerate(lanes):
        spans = [(s.start_s / 60, (s.end_s - s.start_s) / 60) for s in stretches]
        ribbon.broken_barh(spans, (0, height), facecolor=colour)
        rows.broken_barh(spans, (row - 0.35, 0.7), facecolor=colour)
    ribbon.set_title(f"Phases by {byline(timeline)}", loc="left", parse_math=False)
    ribbon.set_axis_off()
    # A row per phase names the colours in place, and reads without them.
    rows.set_yticks(range(len(lanes)), [name for name, *_ in lanes], parse_math=False)
    rows.set_ylim(len(lanes) - 0.5, -0.5)
    rows.tick_params(length=0)
    rows.grid(axis="y", color="0.92")
    rows.set(axisbelow=True, frame_on=False)
    curve.fill_between(timeline.times_s / 60, timeline.confidence, facecolor="#e1e9f3")
    curve.plot(timeline.times_s / 60, timeline.confidence, color="#17375e", linewidth=0.9)
    curve.set(ylim=(0, 1.02), ylabel="Confidence", xlabel="Time")
    curve.margins(x=0)
    curve.spines[["top", "right"]].set_visible(False)
    curve.xaxis.set_major_locator(MaxNLocator(steps=[1, 2, 2.5, 5, 10]))
    curve.xaxis.set_major_formatter(lambda minutes, _: clock(60 * minutes))
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=130)
    return png.getvalue()


_WRITERS = {
    ".csv": lambda timeline: timeline_csv(timeline).encode(),
    ".json": lambda timeline: json.dumps(timeline_json(timeline)).encode(),
    ".png": _ribbon_png,
    ".vtt": lambda timeline: _chapters(timeline).encode(),
}
FORMATS = (*_WRITERS, ".mp4")


def check_destination(path: str | os.PathLike[str] | Location, video: Location | None = None) -> Location:
    """Refuse, before any work is done, a file that `write_timeline` could not or must not write."""
    target = Location.of(path)
    if target.suffix not in FORMATS:
        raise UsageError(f"Cannot write {target.name}: end the name in {', '.join(_WRITERS)} or .mp4")
    if target.suffix == ".mp4":
        if video is None:
            raise UsageError(f"Cannot write {target.name}: there is no video to draw on")
        from surglake.reporting.overlay import is_overlay

        if target.exists() and not is_overlay(target):
            raise UsageError(
                f"{target} is a video that surglake did not write: give the overlay another name"
            )
    return target


def write_timeline(
    timeline: Timeline,
    path: str | os.PathLike[str] | Location,
    video: Location | None = None,
    *,
    reveal: bool = False,
) -> None:
    """CSV, JSON, a PNG ribbon, WebVTT chapters, or an MP4 of `video` with the phases drawn under it.

    The MP4 is black wherever it could identify the patient, unless `reveal` is set.
    """
    target = check_destination(path, video)
    if video is not None and target.suffix == ".mp4":
        from surglake.reporting.overlay import write_overlay

        write_overlay(timeline, video, target, reveal)
    else:
        target.write_bytes(_WRITERS[target.suffix](timeline))

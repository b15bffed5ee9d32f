"""`surglake redact`."""

import math
import re
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any

import typer

from surglake_cli import options
from surglake_cli.confirming import Yes, confirm
from surglake_cli.output import emit, next_step, table
from surglake_cli.startup import start_quickly
from surglake_schemas.errors import UsageError

if TYPE_CHECKING:
    from surglake.lake import Lake
    from surglake.storage import Location
    from surglake.upkeep.redaction import Plan
    from surglake.video.hiding import Hiding, Rectangle, Stretch
    from surglake_schemas.records import Video

CAN_MISS = (
    "It can miss writing on top of the picture, a panel that touches it, and out-of-body frames that show "
    "much skin. Look through the result before you share it"
)
_MOST_STRETCHES = 4


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel="Look after the lake")(redact)


def redact(
    videos: Annotated[
        list[str] | None,
        typer.Argument(help="Ids; by default all of --dataset. With --out, one id or a file."),
    ] = None,
    dataset: Annotated[str | None, typer.Option(help="Needed if several have such a video.")] = None,
    rectangle: Annotated[
        list[str] | None,
        typer.Option(metavar="LEFT,TOP,RIGHT,BOTTOM", help="Blank this too: in the file's pixels, or in %."),
    ] = None,
    stretch: Annotated[
        list[str] | None,
        typer.Option(metavar="START-END", help="Blank these whole frames too, as in 0:00-1:30."),
    ] = None,
    only_given: Annotated[
        bool, typer.Option("--only-given", help="Blank nothing but the rectangles and stretches.")
    ] = False,
    any_colour: Annotated[
        bool, typer.Option("--any-colour", help="Keep pictures that have no red, as in fluorescence.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show what would go, and stop.")] = False,
    preview: Annotated[
        str | None, typer.Option(metavar="FILE.png", help="Draw what would go on some frames, and stop.")
    ] = None,
    out: Annotated[
        str | None, typer.Option(metavar="FILE.mp4", help="Write a blanked copy, and leave the lake alone.")
    ] = None,
    source: Annotated[
        str | None, typer.Option(help="With --out: the folder that has the video's file.")
    ] = None,
    model: Annotated[
        str | None, typer.Option(help="With --out and a file: the model that judges it.")
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Even if most of a video's frames would go.")
    ] = False,
    forget: Annotated[
        bool, typer.Option("--forget", help="Let the next ingest load the whole frames again.")
    ] = False,
    yes: Yes = False,
    lake: options.LakeUri = options.DEFAULT_LAKE,
    as_json: options.AsJson = False,
    verbose: options.Verbose = False,
) -> None:
    """Blank out-of-body frames and the picture's surround for good, in the lake or in a copy of a video."""
    start_quickly()
    from surglake.lake import Lake
    from surglake.upkeep import redaction
    from surglake_cli.lakes import existing_lake

    given = _Given(rectangle or (), [*map(_stretch, stretch or ())], not only_given, not any_colour)
    if only_given and not (rectangle or stretch):
        raise UsageError("--only-given needs a --rectangle or a --stretch")
    if out is not None:
        if len(videos or ()) != 1 or dry_run or preview or forget:
            raise UsageError("--out takes one video, and goes with none of --dry-run, --preview and --forget")
        _copy(Lake(lake), (videos or [""])[0], dataset, given, out, source, model, as_json)
        return
    if source or model:
        raise UsageError(
            "--source and --model go with --out. In the lake, the stored predictions judge a video"
        )
    opened = existing_lake(lake)
    chosen = _chosen(opened, videos or (), dataset)
    if forget:
        if not yes:
            confirm(f"Let the next ingest bring back what was blanked in {len(chosen)} videos?", "changed")
        redaction.forget_redactions(opened, chosen)
        emit({"forgotten": [video.video_id for video in chosen]}, as_json, "Forgot their redactions")
        next_step(lake, "ingest", "PATH", "--dataset", chosen[0].dataset)
        return
    plans = _planned(opened, chosen, given)
    rows, notes = [*map(_described, plans)], _notes(plans)
    if preview is not None:
        notes.append(_preview(opened, plans, given, preview))
    if dry_run or preview is not None:
        emit({"videos": rows, "notes": notes}, as_json, rows, *notes)
        return
    print(table(rows), *notes, sep="\n", file=sys.stderr)
    if not force and (most := [p.video.video_id for p in plans if 2 * p.whole_frames > p.video.frame_count]):
        raise UsageError(
            f"Most of {', '.join(most)} would go. See --preview, and pass --force if that is right"
        )
    if not yes:
        confirm("Blank this in the stored frames, and delete their old versions and features?", "redacted")
    done = redaction.redact(opened, plans)
    pins = ", ".join(done.models_with_lost_pins)
    emit(
        {**asdict(done), "planned": rows, "notes": notes},
        as_json,
        f"Redacted {len(done.videos)} videos, and deleted {done.files_deleted} old files",
        "The videos' own files were not touched",
        f"Trained on them before this, and kept: {', '.join(done.models)}" if done.models else "",
        *(
            f"{name!r} of {home!r} shares some of those files: redact it too"
            for home, name in done.not_redacted
        ),
        f"`sql --as-of` can no longer show the frames that these models learnt from: {pins}" if pins else "",
    )
    next_step(lake, "status")


@dataclass(frozen=True)
class _Given:
    rectangles: Sequence[str]
    stretches: Sequence["Stretch"]
    is_automatic: bool
    by_colour: bool

    def hiding(self, width: int | None, height: int | None) -> "Hiding":
        from surglake.video.hiding import Hiding

        rectangles = tuple(_rectangle(text, width or 1, height or 1) for text in self.rectangles)
        return Hiding(tuple(self.stretches), self.is_automatic, self.by_colour, rectangles)


def _rectangle(text: str, width: int, height: int) -> "Rectangle":
    cells = [re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*(%?)\s*", cell) for cell in text.split(",")]
    if len(cells) == 4 and all(cells):
        sizes = zip(filter(None, cells), (width, height) * 2, strict=True)
        left, top, right, bottom = (float(cell[1]) / (100 if cell[2] else size) for cell, size in sizes)
        if left < right <= 1 and top < bottom <= 1:
            return left, top, right, bottom
    raise UsageError(
        f"--rectangle {text} is not LEFT,TOP,RIGHT,BOTTOM within {width}x{height} pixels. "
        "The top tenth of any frame is 0,0,100%,10%"
    )


def _stretch(text: str) -> "Stretch":
    from surglake.readers.sheets.times import parse_times

    times_s, errors = parse_times(text.split("-"), 1.0, ".")
    if errors or len(times_s) != 2 or not 0 <= times_s[0] < times_s[1] < math.inf:
        raise UsageError(f"--stretch {text} is not START-END, such as 90-120 or 1:30-2:00")
    return float(times_s[0]), float(times_s[1])


def _chosen(lake: "Lake", video_ids: Sequence[str], dataset: str | None) -> list["Video"]:
    if not video_ids and dataset is None:
        raise UsageError("Name the videos, or a whole dataset with --dataset")
    filmed = [v for v in lake.videos(dataset and lake.dataset(dataset).dataset) if v.max_short_side_px]
    for video_id in video_ids:
        homes = [video.dataset for video in filmed if video.video_id == video_id]
        if len(homes) != 1:
            problem = (
                f"is in {', '.join(homes)}: give --dataset"
                if homes
                else "is not a video that has frames here"
            )
            raise UsageError(f"{video_id!r} {problem}")
    if not filmed:
        raise UsageError(f"{dataset!r} has no frames")
    return [video for video in filmed if not video_ids or video.video_id in video_ids]


def _planned(lake: "Lake", videos: Sequence["Video"], given: _Given) -> list["Plan"]:
    from surglake.upkeep.redaction import plan_redaction
    from surglake_jobs.progress import progress_bar

    hidings, plans = [given.hiding(video.width, video.height) for video in videos], []
    with ThreadPoolExecutor() as pool, progress_bar("Looking at the frames", len(videos)) as show:
        for plan in pool.map(lambda *pair: plan_redaction(lake, *pair), videos, hidings):
            plans.append(plan)
            show(len(plans))
    return plans


def _described(plan: "Plan") -> dict[str, Any]:
    from surglake.reporting.captions import clock

    spans = [f"{clock(max(0, start_s))}-{clock(end_s)}" for start_s, end_s in plan.blanked.stretches]
    return {
        "video_id": plan.video.video_id,
        "frames": plan.video.frame_count,
        "blanked_whole": plan.whole_frames,
        "when": ", ".join([*spans[:_MOST_STRETCHES], *["..."] * (len(spans) > _MOST_STRETCHES)]),
        "blanked_of_the_rest": f"{plan.surround_share:.0%}",
    }


def _notes(plans: Sequence["Plan"]) -> list[str]:
    unjudged = sum(plan.is_unjudged for plan in plans)
    advice = f"No model has judged {unjudged} of the videos. `predict --dataset` may find more to blank"
    return [*[advice] * bool(unjudged), CAN_MISS]


def _preview(lake: "Lake", plans: Sequence["Plan"], given: _Given, path: str) -> str:
    from surglake.lake.access_log import log_download
    from surglake.reporting.redaction_preview import MOST_VIDEOS, Previewed, preview_png
    from surglake.upkeep.redaction import stored_frames, wanted_hiding

    rows = [
        Previewed(
            v.video_id,
            stored_frames(lake, v),
            wanted_hiding(lake, v, given.hiding(v.width, v.height)) + plan.blanked,
        )
        for plan in plans[:MOST_VIDEOS]
        for v in [plan.video]
    ]
    target, shown = _new_file(path, ".png", may_exist=True), [plan.video for plan in plans[:MOST_VIDEOS]]
    log_download(lake, "preview", [(video.dataset, video.video_id) for video in shown], revealed=True)
    target.write_bytes(preview_png(rows))
    return f"Wrote {path}, of {len(rows)} videos. What is tinted blue would go, and can still be seen there"


def _new_file(path: str, suffix: str, may_exist: bool = False) -> "Location":
    from surglake.storage import Location

    target = Location.of(path)
    if target.suffix != suffix:
        raise UsageError(f"Cannot write {target.name}: end the name in {suffix}")
    if target.exists() and not may_exist:
        raise UsageError(f"{target} is there already, and may be someone's only copy: choose another name")
    return target


def _copy(
    lake: "Lake",
    name: str,
    dataset: str | None,
    given: _Given,
    out: str,
    source: str | None,
    model: str | None,
    as_json: bool,
) -> None:
    from surglake.ingestion.sources import find_source
    from surglake.lake.access_log import log_download
    from surglake.readers.folder import VIDEO_SUFFIXES
    from surglake.storage import Location
    from surglake.upkeep.redaction import wanted_hiding
    from surglake.video import probe
    from surglake.video.cutting import cut_clip
    from surglake.video.hiding import Hiding

    target = _new_file(out, ".mp4")
    if (file := Location.of(name)).suffix in VIDEO_SUFFIXES:
        files, info = [file.stat().location], probe(file)
        hiding = given.hiding(info.width, info.height)
        if model is not None and given.is_automatic:
            from surglake import load_model

            hiding += replace(Hiding.of(load_model(model, lake).predict(file)), by_colour=False)
    else:
        [video] = _chosen(lake, [name], dataset)
        files = find_source(video, Location.of(source) if source else None)
        hiding = wanted_hiding(lake, video, given.hiding(video.width, video.height))
        log_download(lake, "redacted copy", [(video.dataset, video.video_id)])
    cut = cut_clip(files, 0, math.inf, target, shown=hiding.rgb)
    emit(
        {"out": target.uri, **cut._asdict(), "notes": [CAN_MISS]},
        as_json,
        f"Wrote {out}: {cut.frames} frames, without the original's sound and tags",
        CAN_MISS,
    )

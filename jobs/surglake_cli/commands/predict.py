from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from surglake_cli.options import DEFAULT_LAKE, AsJson, Device, LakeUri, Reveal, Verbose
from surglake_cli.output import Rows, emit, exit_if_failed, next_step
from surglake_cli.startup import start_quickly
from surglake_schemas.errors import UsageError

if TYPE_CHECKING:
    from surglake.timeline import Timeline
    from surglake_schemas.records import Interval

_MOST_STRETCHES = 12


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel="Use a model")(predict)


def predict(
    videos: Annotated[
        list[str] | None,
        typer.Argument(metavar="[VIDEO]...", help="Video files or folders of them, local or on S3."),
    ] = None,
    model: Annotated[str | None, typer.Option(help="A name, name@version, or an exported folder.")] = None,
    out: Annotated[
        str | None,
        typer.Option(help="A .csv, .json, .png, .vtt or .mp4 file. For several: .csv, .json or a folder."),
    ] = None,
    file_format: Annotated[
        Literal["csv", "json", "png", "vtt", "mp4"] | None,
        typer.Option("--format", help="Of each file in the folder --out. By default, csv."),
    ] = None,
    dataset: Annotated[
        str | None, typer.Option(help="Predict this dataset, into `predictions`, instead.")
    ] = None,
    reveal: Reveal = False,
    device: Device = "auto",
    lake: LakeUri = DEFAULT_LAKE,
    as_json: AsJson = False,
    verbose: Verbose = False,
) -> None:
    """The phases of video files, with no cluster; or of a whole dataset, into the lake."""
    start_quickly()
    from surglake.lake import Lake
    from surglake_schemas.manifest import PHASE_MODEL

    if bool(videos) == (dataset is not None) or (dataset and (out or file_format)):
        raise UsageError("Give either a VIDEO (with --out if you like) or --dataset NAME")
    opened = Lake(lake)
    model = model or opened.models.only(PHASE_MODEL).id
    if not videos:
        from surglake_jobs.predict import predict_dataset

        bundle = opened.models.registered(model, [PHASE_MODEL])
        report = predict_dataset(opened, bundle, opened.dataset(dataset).dataset)
        emit(
            asdict(report),
            as_json,
            f"{bundle.id}: {len(report.computed)} videos predicted, {len(report.unchanged)} up to date",
        )
        exit_if_failed(report.failed)
        next_step(
            lake, "sql", f"FROM predicted_segments WHERE source = '{bundle.id}' ORDER BY video_id, start_s"
        )
        return

    from surglake.reporting import timelines
    from surglake.storage import Location

    [video, *others] = videos
    if others or file_format or Location.of(video).is_folder():
        from surglake_cli.several_videos import predict_several

        predict_several(opened.models.get(model, [PHASE_MODEL]), videos, out, file_format, reveal, as_json)
        return
    source = Location.of(video).stat().location
    bundle = opened.models.get(model, [PHASE_MODEL])
    if out is not None:
        timelines.check_destination(out, source)
    from surglake.inference.phase_model import PhaseModel

    timeline = PhaseModel(bundle).predict(source)
    if out is not None:
        timelines.write_timeline(timeline, out, source, reveal=reveal)
    result = timelines.timeline_json(timeline) if as_json else None
    emit(
        result,
        as_json,
        timelines.byline(timeline),
        *timeline_summary(timeline),
        f"Wrote {out}" if out else "",
    )
    next_step(
        lake,
        *(
            ["serve", "--model", model]
            if out
            else ["predict", video, "--model", model, "--out", "phases.csv"]
        ),
    )


def timeline_summary(timeline: "Timeline") -> list[str | Rows]:
    """The phases, and then the stretches that are not plain surgery."""
    from surglake.reporting.captions import clock
    from surglake.timeline import phase_seconds

    def rows(column: str, stretches: list["Interval"]) -> Rows:
        return [{"start": clock(s.start_s), "end": clock(s.end_s), column: s.name} for s in stretches]

    phases = rows("phase", timeline.segments()) or "No surgery was seen."
    if not (other := timeline.footage_segments()):
        return [phases]
    whole_s = len(timeline) / timeline.fps
    shares = ", ".join(f"{kind} {clock(s)} ({s / whole_s:.0%})" for kind, s in phase_seconds(other).items())
    longest = sorted(sorted(other, key=lambda s: s.start_s - s.end_s)[:_MOST_STRETCHES])
    which = f". The longest {len(longest)} of {len(other)} stretches:" if len(longest) < len(other) else ""
    return [phases, f"Not plain surgery: {shares}{which}", rows("footage", longest)]

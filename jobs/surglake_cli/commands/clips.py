from dataclasses import asdict
from typing import Annotated

import typer

from surglake_cli.options import DEFAULT_LAKE, AsJson, LakeUri, Reveal, Verbose
from surglake_cli.output import emit, exit_if_failed
from surglake_cli.startup import start_quickly
from surglake_schemas.errors import SurglakeError, UsageError


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel="Look at cases")(clips)


def clips(
    video_ids: Annotated[
        list[str] | None, typer.Argument(metavar="[VIDEO_ID]...", help="By default, every video.")
    ] = None,
    phase: Annotated[str | None, typer.Option(help="Cut this phase.")] = None,
    query: Annotated[
        str | None,
        typer.Option(help="SQL that gives video_id, start_s and end_s or, with --phase, just video_id."),
    ] = None,
    out: Annotated[str, typer.Option(help="The folder to write to.")] = "clips",
    source: Annotated[
        str | None, typer.Option(help="The videos' folder, if they have moved or have neutral ids.")
    ] = None,
    margin_s: Annotated[float, typer.Option(min=0, help="Add this many seconds at either end.")] = 0,
    dataset: Annotated[str | None, typer.Option(help="Only this dataset's videos.")] = None,
    reveal: Reveal = False,
    lake: LakeUri = DEFAULT_LAKE,
    as_json: AsJson = False,
    verbose: Verbose = False,
) -> None:
    """Cut a phase, or the stretches that a query gives, from the source videos. No sound or tags are kept."""
    start_quickly()
    from surglake.reporting.captions import clock
    from surglake.reporting.clips import phase_stretches, queried_stretches, with_margin, write_clips
    from surglake.storage import Location
    from surglake_cli.lakes import existing_lake, named_videos
    from surglake_jobs.progress import progress_bar

    if phase is None and query is None:
        raise UsageError("Say what to cut, with --phase NAME or --query SQL")
    opened = existing_lake(lake)
    if video_ids:
        videos = named_videos(opened, video_ids, dataset)
    else:
        videos = opened.videos(opened.dataset(dataset).dataset if dataset or query is None else None)
    found = (
        queried_stretches(opened, videos, query, phase)
        if query
        else phase_stretches(opened, videos, phase or "")
    )
    if not (stretches := [with_margin(stretch, margin_s) for stretch in found]):
        raise SurglakeError("There is nothing to cut: no video has such a stretch")
    with progress_bar("Clips", sum(s.end_s - s.start_s for s in stretches)) as show:
        folder = Location.of(source) if source else None
        result = write_clips(
            opened, stretches, Location.of(out), source=folder, reveal=reveal, on_progress=show
        )
    cut = {stretch.video.key for stretch in stretches}
    without = [] if query else [video.video_id for video in videos if video.key not in cut]
    emit(
        asdict(result) | {"without_phase": without},
        as_json,
        [
            {
                "video": clip.video_id,
                "start": clock(clip.start_s),
                "end": clock(clip.end_s),
                "frames": clip.frames,
                "file": Location(clip.file).name,
            }
            for clip in result.written
        ],
        f"Wrote {len(result.written)} clips to {out}",
        f"No such phase in: {', '.join(without[:10])}{', ...' * (len(without) > 10)}" if without else "",
    )
    exit_if_failed(result.failed)

from typing import Annotated

import typer

from surglake_cli.options import DEFAULT_LAKE, AsJson, LakeUri, Reveal, Verbose
from surglake_cli.output import emit
from surglake_cli.startup import start_quickly
from surglake_schemas.errors import UsageError


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel="Look at cases")(report)


def report(
    video_id: Annotated[str, typer.Argument(metavar="VIDEO_ID", help="A video in the lake.")],
    out: Annotated[
        str | None, typer.Option(help="The .html file to write. By default, report_VIDEO_ID.html.")
    ] = None,
    dataset: Annotated[str | None, typer.Option(help="Needed if several datasets have this id.")] = None,
    reveal: Reveal = False,
    lake: LakeUri = DEFAULT_LAKE,
    as_json: AsJson = False,
    verbose: Verbose = False,
) -> None:
    """One case on one printable page, for a surgeon: its timeline, and how it compares with the others."""
    start_quickly()
    from surglake.lake.access_log import log_download
    from surglake.reporting.cases.case import read_case
    from surglake.reporting.cases.report import report_html
    from surglake.reporting.cases.wording import finding
    from surglake.reporting.file_names import report_name
    from surglake.storage import Location
    from surglake_cli.lakes import existing_lake, named_videos

    target = Location.of(out or report_name(video_id))
    if target.suffix not in (".html", ".htm"):
        raise UsageError(f"Cannot write {target.name}: end the name in .html. For a PDF, print that file")
    opened = existing_lake(lake)
    [video] = named_videos(opened, [video_id], dataset)
    case = read_case(opened, video, reveal=reveal)
    log_download(opened, "report", [(video.dataset, video_id)], revealed=reveal)
    target.write_bytes(report_html(case).encode())
    emit(
        {"report": str(target), "whole": case.whole, "durations": case.durations, "findings": case.findings},
        as_json,
        *map(finding, case.findings),
        f"Wrote {out or target.name}",
    )

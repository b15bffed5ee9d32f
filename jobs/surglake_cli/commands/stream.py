from contextlib import suppress
from typing import Annotated

import typer

from surglake_cli.options import DEFAULT_LAKE, AsJson, LakeUri, Verbose
from surglake_cli.output import emit, next_step

_KEPT = {"time_s", "phase", "confidence", "probabilities"}


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel="Use a model")(stream)


def stream(
    source: Annotated[str, typer.Argument(help="A video file, a camera (0, /dev/video0) or rtsp://...")],
    model: Annotated[str | None, typer.Option(help="Needed if the server has several.")] = None,
    server: Annotated[
        str, typer.Option(envvar="SURGLAKE_SERVER", help="Its token is read from SURGLAKE_TOKEN.")
    ] = "http://127.0.0.1:8000",
    record_as: Annotated[
        str | None, typer.Option(metavar="VIDEO_ID", help="Keep the predictions in the server's lake.")
    ] = None,
    room: Annotated[
        str | None, typer.Option(metavar="NAME", help="What Live calls it. Default: its --record-as.")
    ] = None,
    patient: Annotated[
        str | None, typer.Option(metavar="ID", help="Stored with the recording, for `erase --patient`.")
    ] = None,
    speed: Annotated[float, typer.Option(min=0, help="For a file: times real time. 0 does not wait.")] = 1.0,
    lake: LakeUri = DEFAULT_LAKE,
    as_json: AsJson = False,
    verbose: Verbose = False,
) -> None:
    """Send video to a running `surglake serve`, and show the phase as it changes.

    Ctrl-C or SIGTERM ends the stream. A recorded stream carries on through a restart of the server, and
    the same command carries it on after a crash of its own.
    """
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    from surglake.reporting.captions import certainty, clock
    from surglake_schemas.http import LIVE_DATASET
    from surglake_schemas.outputs import OUTPUTS
    from surglake_serving.client import Client
    from surglake_serving.client.sender import Sender

    console = Console(stderr=True)
    answers: list[dict[str, object]] = []
    shown = None
    with Client(server) as client, Sender(client, source, model, record_as, room, patient) as sender:
        remote = sender.stream
        with (
            Live(console=console, transient=True, auto_refresh=False) as display,
            suppress(KeyboardInterrupt),
        ):
            for answer in sender.answers(speed):
                phase = "".join(filter(str.isprintable, answer.phase or "-"))
                line = Text(
                    f"{clock(answer.time_s):>7}  {phase}  {certainty(answer.confidence, answer.footage)}"
                    + (
                        ""
                        if answer.remaining_s is None
                        else f"  about {answer.remaining_s / 60:.0f} min left"
                    )
                )
                if (now := (answer.phase, answer.footage)) != shown:
                    console.print(line)
                    shown = now
                display.update(Text.assemble(line, "  now", style="bold"), refresh=True)
                answers.append(answer.model_dump(include={*_KEPT, *OUTPUTS}))
        segments = sender.finish().segments
    rows = [{"start": clock(s.start_s), "end": clock(s.end_s), "phase": s.phase} for s in segments]
    emit({"model": remote.model, "segments": segments, "samples": answers}, as_json, remote.model, rows)
    if record_as is not None:
        name = record_as.replace("'", "''")
        next_step(
            lake, "sql", f"FROM predicted_segments WHERE dataset = '{LIVE_DATASET}' AND video_id = '{name}'"
        )
    else:
        next_step(
            lake, "stream", "SOURCE", "--model", remote.model.partition("@")[0], "--record-as", "VIDEO_ID"
        )

from pathlib import Path
from typing import Annotated

import typer

from surglake_cli.options import DEFAULT_LAKE, AsJson, Device, LakeUri, Verbose
from surglake_cli.output import emit, next_step
from surglake_schemas.errors import UsageError

_FORMATS = ("png", "svg", "pdf", "json")
_ROWS_SHOWN = 8


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel="Use a model")(explain)


def explain(
    video: Annotated[str, typer.Argument(help="A video file or, with --dataset, a video's id in the lake.")],
    model: Annotated[str, typer.Option(help="A graph model: name, name@version or exported folder.")],
    at: Annotated[float, typer.Option(metavar="SECONDS", help="The moment to explain.")],
    out: Annotated[Path | None, typer.Option(help="Write a picture (.png, .svg, .pdf) or .json.")] = None,
    phase: Annotated[str | None, typer.Option(help="Explain this phase, not the one reported.")] = None,
    dataset: Annotated[str | None, typer.Option(help="Use this dataset's stored graphs.")] = None,
    device: Device = "auto",
    lake: LakeUri = DEFAULT_LAKE,
    as_json: AsJson = False,
    verbose: Verbose = False,
) -> None:
    """Show the nodes and edges behind a graph model's answer."""
    from dataclasses import asdict

    from pydantic_core import to_json

    from surglake.lake import Lake
    from surglake.storage import Location

    out_format = out.suffix.lower().lstrip(".") if out else ""
    if out is not None and out_format not in _FORMATS:
        raise UsageError(f"Cannot write {out.name}: end the name in one of .{', .'.join(_FORMATS)}")
    opened = Lake(lake)
    bundle = opened.models.get(model, ["gcn"])

    from surglake.inference.explaining import explain_stored, explain_video

    if dataset is None:
        explanation = explain_video(bundle, Location.of(video), at, phase)
    else:
        explanation = explain_stored(opened, bundle, opened.dataset(dataset).dataset, video, at, phase)
    if out is not None:
        from surglake.graphs.picture import draw_explanation

        content = (
            to_json(explanation, indent=2)
            if out_format == "json"
            else draw_explanation(explanation, out_format)
        )
        Location.of(out).write_bytes(content)
    emit(
        explanation,
        as_json,
        explanation.headline,
        "\nMost important nodes" if explanation.nodes else "Nothing was segmented in this window",
        [asdict(node) for node in explanation.nodes[:_ROWS_SHOWN]],
        "\nMost important edges" if explanation.edges else "",
        [asdict(edge) for edge in explanation.edges[:_ROWS_SHOWN]],
        f"\nWrote {out}" if out else "",
    )
    next_step(lake, "serve", "--model", model)

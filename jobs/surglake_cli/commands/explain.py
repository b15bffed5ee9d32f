from pathlib import Path
from typing import Annotated

import typer

from surglake_cli.options import DEFAULT_LAKE, AsJson, Device, LakeUri, Reveal, Verbose
from surglake_cli.output import emit, next_step
from surglake_schemas.errors import UsageError

_FORMATS = ("png", "svg", "pdf", "json")
_ROWS_SHOWN = 8


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel="Use a model")(explain)


def explain(
    video: Annotated[str, typer.Argument(help="A video file, or a video's id in the lake.")],
    model: Annotated[str, typer.Option(help="A name, name@version or exported folder.")],
    at: Annotated[float, typer.Option(metavar="SECONDS", help="The moment to explain.")],
    out: Annotated[Path | None, typer.Option(help="Write a picture (.png, .svg, .pdf) or .json.")] = None,
    phase: Annotated[str | None, typer.Option(help="Explain this phase, not the one reported.")] = None,
    dataset: Annotated[str | None, typer.Option(help="Needed if several datasets have this id.")] = None,
    reveal: Reveal = False,
    device: Device = "auto",
    lake: LakeUri = DEFAULT_LAKE,
    as_json: AsJson = False,
    verbose: Verbose = False,
) -> None:
    """Show what an answer rests on: which tools, where and how long ago, or a graph's nodes and edges."""
    from dataclasses import asdict

    from pydantic_core import to_json

    from surglake.lake import Lake
    from surglake.lake.access_log import log_download
    from surglake.storage import Location
    from surglake_cli.lakes import named_videos
    from surglake_schemas.manifest import PHASE_MODEL

    out_format = out.suffix.lower().lstrip(".") if out else ""
    if out is not None and out_format not in _FORMATS:
        raise UsageError(f"Cannot write {out.name}: end the name in one of .{', .'.join(_FORMATS)}")
    opened = Lake(lake)
    bundle = opened.models.get(model, [PHASE_MODEL])
    if dataset is None and not Location.of(video).exists() and video in {v.video_id for v in opened.videos()}:
        dataset = named_videos(opened, [video], None)[0].dataset
    if not bundle.manifest.is_graph_model:
        from surglake.inference.why import why_in_lake, why_in_video
        from surglake.reporting.evidence import draw_evidence, evidence_rows

        if dataset is None:
            evidence, frames = why_in_video(bundle, Location.of(video), at, phase, reveal=reveal)
        else:
            dataset = opened.dataset(dataset).dataset
            evidence, frames = why_in_lake(opened, bundle, dataset, video, at, phase, reveal=reveal)
        if out is not None:
            is_data = out_format == "json"
            if dataset and frames and not is_data:
                log_download(opened, "explanation", [(dataset, video)], revealed=reveal)
            Location.of(out).write_bytes(
                to_json(evidence, indent=2) if is_data else draw_evidence(evidence, frames, out_format)
            )
        rows = evidence_rows(evidence) or "No tool has been in view yet"
        emit(evidence, as_json, evidence.headline, rows, f"\nWrote {out}" if out else "")
        next_step(lake, "serve", "--model", model)
        return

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

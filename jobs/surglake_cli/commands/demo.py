from pathlib import Path
from tempfile import TemporaryDirectory

import typer

from surglake_cli.commands.fit import fitted_json
from surglake_cli.options import DEFAULT_LAKE, AsJson, Device, LakeUri, Verbose
from surglake_cli.output import emit, exit_if_failed, next_step


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel="Start here")(demo)


def demo(
    device: Device = "auto", lake: LakeUri = DEFAULT_LAKE, as_json: AsJson = False, verbose: Verbose = False
) -> None:
    """Train and score both kinds of model on synthetic surgeries. It downloads nothing."""
    from surglake.facade.fit import report_of
    from surglake.lake import Lake
    from surglake.lake.layout import PHANTOM
    from surglake.phantom import write_phantom
    from surglake_jobs.fit import Recipe, fit
    from surglake_jobs.ingest import ingest
    from surglake_schemas.settings.ingest import IngestSettings

    opened = Lake(lake)
    source = opened.root / PHANTOM
    if not (source / "labels.csv").exists():
        with TemporaryDirectory() as scratch:
            files = [file for file in write_phantom(Path(scratch)).rglob("*") if file.is_file()]
            # The labels go last, and so mark a whole copy.
            for file in sorted(files, key=lambda file: file.name == "labels.csv"):
                (source / file.relative_to(scratch).as_posix()).write_bytes(file.read_bytes())
    ingested = ingest(opened, source, "phantom", IngestSettings())
    exit_if_failed(ingested.failed)
    results = [
        fit(opened, "phantom", recipe)
        for recipe in (Recipe("demo", "tcn", "tiny"), Recipe("demo-graph", "graph", "tiny"))
    ]
    scores = [
        {
            "model": fitted.model.id,
            **{name: f"{fitted.result.summary[name]:.1%}" for name in ("accuracy", "jaccard", "edit")},
        }
        for fitted in results
        if fitted.result
    ]
    emit(
        {"synthetic": True, "results": [fitted_json(report_of(fitted, ingested)) for fitted in results]},
        as_json,
        "Scores on held-out synthetic surgeries (protocol strict). They say nothing about real ones.",
        scores,
        *(f"Report: {fitted.report}" for fitted in results),
    )
    exit_if_failed({video_id: why for fitted in results for video_id, why in fitted.failed.items()})
    next_step(
        lake,
        "predict",
        str(source / "videos" / f"{opened.videos('phantom', 'test')[0].video_id}.mp4"),
        "--model",
        "demo",
    )

from dataclasses import asdict
from typing import Annotated, Literal

import typer

from surglake_cli.options import DEFAULT_LAKE, AsJson, DatasetName, LakeUri, Verbose
from surglake_cli.output import Rows, emit, next_step
from surglake_cli.startup import start_quickly
from surglake_schemas.errors import SurglakeError

_MOST_FINDINGS = 25


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel="Look at cases")(cohort)


def cohort(
    by: Annotated[
        Literal["surgeon", "site", "month"] | None, typer.Option(help="Give the durations for each of these.")
    ] = None,
    dataset: DatasetName = None,
    lake: LakeUri = DEFAULT_LAKE,
    as_json: AsJson = False,
    verbose: Verbose = False,
) -> None:
    """How long operations and their phases take, and which cases are unusual."""
    start_quickly()
    from surglake.reporting.cases.cohort import read_cohort
    from surglake.reporting.cases.wording import length
    from surglake_cli.lakes import existing_lake

    opened = existing_lake(lake)
    # The recordings of streams have videos, but no row in `datasets`.
    found = read_cohort(
        opened, dataset if dataset and opened.videos(dataset) else opened.dataset(dataset).dataset
    )
    if not found.cases:
        raise SurglakeError(f"No video of {found.dataset} has a whole timeline yet: label or predict some")
    rows = [row for row in found.durations if row["grouped_by"] == (by or "all")]
    if by and not any(row["name"] for row in rows):
        raise SurglakeError(found.doubts.get(by, f"No video with a whole timeline has a {by}"))
    text: list[str | Rows] = []
    for basis, count in found.cases.items():
        table = [
            {
                "phase": row["phase"] or "(whole operation)",
                **({by: row["name"] or "(not given)"} if by else {}),
                "cases": row["cases"],
                "median": length(row["median_s"]),
                "middle half": f"{length(row['p25_s'])} to {length(row['p75_s'])}",
                "90% within": length(row["p90_s"]),
            }
            for row in rows
            if row["basis"] == basis
        ]
        what = "people's labels" if basis == "labels" else "predictions, which nobody has confirmed"
        text += [f"{chr(10) * bool(text)}From {what} ({count} of the videos):", table]
    if not by:
        shown = [
            {"video": row["video_id"], "from": row["basis"], "finding": row["text"]}
            for row in found.unusual[:_MOST_FINDINGS]
        ]
        more = f"... and {len(found.unusual) - len(shown)} more findings, in the view unusual_cases"
        text += ["\nUnusual cases:", shown or "None", more if len(shown) < len(found.unusual) else ""]
    text += [
        found.doubts.get(by or "all", ""),
        f"Left out: {len(found.partial)} with a partial timeline" if found.partial else "",
        f"Left out: {found.without_timeline} with no timeline" if found.without_timeline else "",
    ]
    emit(asdict(found) | {"durations": rows}, as_json, *text)
    if found.unusual:
        next_step(lake, "report", found.unusual[0]["video_id"], "--dataset", found.dataset)

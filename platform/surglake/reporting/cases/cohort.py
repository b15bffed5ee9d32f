"""A dataset's durations and unusual cases, as the command line and the page show them."""

from dataclasses import dataclass
from itertools import groupby

from natsort import natsort_key

from surglake.lake import Lake
from surglake.lake.case_facts import COLUMNS, written
from surglake.lake.cohort_views import SMALLEST_COHORT
from surglake.lake.rows import Row
from surglake.readers.months import months_of
from surglake.reporting.cases.wording import finding


@dataclass(frozen=True)
class Cohort:
    dataset: str
    cases: dict[str, int]
    """By basis."""
    durations: list[Row]
    """Rows of `cohort_durations`: the whole operation, then the phases in their usual order."""
    unusual: list[Row]
    """Rows of `unusual_cases`, each with its `text`. The cases furthest from the usual come first."""
    partial: list[str]
    """The videos that are left out because only a part of them has a timeline."""
    without_timeline: int
    doubts: dict[str, str]
    """By grouping: why some cases, or all, are in no group. Under `all`, why nothing can be unusual."""


def read_views(lake: Lake, dataset: str, video_id: str | None, **queries: str) -> dict[str, list[Row]]:
    """The rows of each query that are about this dataset or video. Together, they read the lake once."""
    where = "dataset = $1" if video_id is None else "dataset = $1 AND video_id = $2"
    columns = (
        f"(SELECT list(t) FROM ({query}) t WHERE {where}) AS {name}" for name, query in queries.items()
    )
    [found] = lake.sql(
        f"SELECT {', '.join(columns)}", [dataset, video_id][: 1 + (video_id is not None)]
    ).to_pylist()
    return {name: rows or [] for name, rows in found.items()}


def in_order(findings: list[Row]) -> list[Row]:
    """Of one case: its whole length first, and then as they happened."""
    return sorted(
        findings, key=lambda f: (f["phase"] is not None, f["time_s"] is None, f["time_s"], f["phase"])
    )


def _furthest_s(findings: list[Row]) -> float:
    return max((abs(f["duration_s"] - f["median_s"]) for f in findings if f["duration_s"]), default=0.0)


def read_cohort(lake: Lake, dataset: str) -> Cohort:
    videos = lake.videos(dataset)
    found = read_views(
        lake,
        dataset,
        None,
        durations="FROM cohort_durations",
        unusual="FROM unusual_cases",
        timelines="SELECT DISTINCT dataset, video_id, partial FROM case_segments",
    )
    overall = [row for row in found["durations"] if row["grouped_by"] == "all"]
    starts_s = {row["phase"]: row["first_start_s"] for row in sorted(overall, key=lambda row: row["cases"])}
    counts = {row["basis"]: row["cases"] for row in overall if row["phase"] is None}
    by_video = groupby(sorted(found["unusual"], key=lambda row: row["video_id"]), lambda row: row["video_id"])
    unusual = sorted((in_order(list(rows)) for _, rows in by_video), key=_furthest_s, reverse=True)

    doubts = {}
    for grouping, names in COLUMNS.items():
        if not any(cells := written(videos, grouping)):
            column = "date" if grouping == "month" else names[0]
            doubts[grouping] = (
                f"No video has a {grouping}: add a column `{column}` to videos.csv, and ingest again."
            )
        elif grouping == "month" and (
            unread := [
                cell for cell, month in zip(cells, months_of(cells), strict=True) if cell and not month
            ]
        ):
            doubts[grouping] = (
                f"{len(unread)} of the dates, such as {unread[0]!r}, give no certain month. Write them with "
                "the year first, as in 2026-03-04, and ingest again."
            )
    if max(counts.values(), default=0) < SMALLEST_COHORT:
        doubts["all"] = f"It takes {SMALLEST_COHORT} cases to say what is unusual."
    return Cohort(
        dataset,
        dict(sorted(counts.items())),
        sorted(
            found["durations"],
            key=lambda row: (
                *(row["basis"], row["phase"] is not None, starts_s[row["phase"]], row["phase"]),
                *(row["name"] is None, natsort_key(row["name"] or "")),
            ),
        ),
        [{**row, "text": finding(row)} for rows in unusual for row in rows],
        sorted(row["video_id"] for row in found["timelines"] if row["partial"]),
        len(videos) - len(found["timelines"]),
        doubts,
    )

"""The cohort's views, against NumPy and plain counting."""

from dataclasses import replace

import numpy as np
import pytest

from surglake.readers.months import months_of
from surglake_schemas.records import Interval, Labels
from tests.cohort_lake import PHASES, add_cohort, timeline
from tests.scored_lake import add_model, switching_at


def rows(lake, query):
    return lake.sql(query).to_pylist()


def test_percentiles_and_ranks_are_numpys(lake):
    seconds = np.random.default_rng(0).integers(10, 20, (12, 3))
    add_cohort(lake, {f"v{n:02}": timeline(*row) for n, row in enumerate(seconds)}, length=0)
    columns = dict(zip(PHASES, seconds.T, strict=True)) | {None: seconds.sum(axis=1)}
    found = rows(lake, "FROM case_durations")
    assert len(found) == 12 * 4
    for row in found:
        column = columns[row["phase"]]
        own = column[int(row["video_id"][1:])]
        assert [row[name] for name in ("duration_s", "cases")] == [own, 12]
        assert [row[name] for name in ("p10_s", "p25_s", "median_s", "p75_s", "p90_s")] == pytest.approx(
            np.percentile(column, [10, 25, 50, 75, 90])
        )
        assert row["longer_than"] == pytest.approx((column < own).sum() / 11)
        assert row["shorter_than"] == pytest.approx((column > own).sum() / 11)
    for row in rows(lake, "FROM cohort_durations WHERE grouped_by = 'surgeon'"):
        assert row["median_s"] == np.median(columns[row["phase"]]["AB".index(row["name"]) :: 2])


def test_unusual_cases_are_found_and_usual_ones_are_not(lake):
    usual = {f"v{n:02}": timeline(20 + n % 3, 60 + n % 5, 20) for n in range(40)}
    odd = {
        "long": timeline(20, 125, 20),
        "short": timeline(20, 25, 20),
        "skips": (Interval(0, 20, "Open"), Interval(20, 100, "Work")),
        "returns": (*timeline(20, 50, 10), Interval(80, 90, "Work"), Interval(90, 100, "Close")),
        "longest": timeline(35, 60, 20),
    }
    add_cohort(lake, usual | odd, length=0)
    assert {
        tuple(row.values())
        for row in rows(lake, "SELECT video_id, finding, phase, next_phase, cases_alike FROM unusual_cases")
    } == {
        ("long", "long", "Work", None, 0),
        ("short", "short", "Work", None, 0),
        ("skips", "missing", "Close", None, 0),
        ("returns", "order", "Close", "Work", 0),
    }


def test_labels_and_predictions_are_kept_apart_and_partial_timelines_left_out(lake):
    labelled = {f"v{n}": timeline(20, 20, 20) for n in range(10)}
    add_cohort(lake, labelled | {"predicted": (), "mixed": (), "proposed": (), "partial": timeline(5)})
    add_model(lake, "m", dict.fromkeys([*labelled, "predicted", "mixed"], switching_at(2, 58)), phases=PHASES)
    lake.labels.correct("d", "mixed", [Interval(0, 10, "Open")], "someone", lake.labels.version("d", "mixed"))
    lake.labels.ingest(
        "d", {"proposed": Labels(tuple(i._replace(origin="model") for i in timeline(1, 58, 1)))}
    )

    cases = {row["video_id"]: row for row in rows(lake, "FROM whole_cases")}
    assert {v for v, row in cases.items() if row["basis"] == "labels"} == set(labelled)
    assert set(cases) - set(labelled) == {"predicted", "mixed", "proposed"}
    assert {(row["compared_with"], row["cohort_cases"]) for row in cases.values()} == {("labels", 10)}
    query = "SELECT basis, cases, median_s FROM cohort_durations WHERE grouped_by = 'all' AND phase = 'Work'"
    assert {tuple(row.values()) for row in rows(lake, query)} == {("labels", 10, 20), ("predictions", 3, 56)}
    [row] = rows(lake, "FROM case_durations WHERE video_id = 'predicted' AND phase = 'Work'")
    assert (row["median_s"], row["longer_than"]) == (20, 1)
    assert {row["basis"] for row in rows(lake, "FROM unusual_cases")} == {"predictions"}


def test_a_small_cohort_has_nothing_unusual(lake):
    add_cohort(lake, {"odd": timeline(1, 500)} | {f"v{n}": timeline(9, 9, 9) for n in range(8)}, length=0)
    assert rows(lake, "FROM unusual_cases") == []


def test_surgeons_sites_and_months_as_people_type_them(lake):
    add_cohort(lake, dict.fromkeys("abcd", timeline(20, 20, 20)), length=0)
    sheets = [
        {"surgeon": "Dr. Li", "hospital": "North", "date_of_surgery": "03/04/2026"},
        {"surgeon": "dr li ", "hospital": "north", "date_of_surgery": "25/04/2026"},
        {"surgeon": "Dr. Li", "hospital": "South", "date_of_surgery": "unknown"},
        {},
    ]
    lake.save_videos([replace(v, metadata=sheet) for v, sheet in zip(lake.videos(), sheets, strict=True)])
    assert [
        tuple(row.values())
        for row in rows(lake, "SELECT surgeon, site, month FROM whole_cases ORDER BY video_id")
    ] == [
        ("Dr. Li", "North", "2026-04"),
        ("Dr. Li", "North", "2026-04"),
        ("Dr. Li", "South", None),
        (None,) * 3,
    ]


@pytest.mark.parametrize(
    ("cells", "months"),
    [
        (["2026-03-04", "2026/3/4 08:30", "2026-03-04T08:30:00Z", "20260304", "2026-03"], ["2026-03"] * 5),
        (["4 Mar 2026", "March 4, 2026", "04-MAR-26", "Mar 2026", "04.03.2026", "03/2026"], ["2026-03"] * 6),
        (["03/04/2026", "03/25/2026"], ["2026-03", "2026-03"]),
        (["03/04/26", "25/03/26"], ["2026-04", "2026-03"]),
        (["13/04/12", "03/04/05"], ["2012-04", "2005-04"]),
        (["03/04/2026", "05/05/2026", "", "soon"], [None, "2026-05", None, None]),
        (["03/04/2026", "25/03/2026", "03/25/2026"], [None, "2026-03", "2026-03"]),
    ],
)
def test_a_month_is_read_only_where_it_is_certain(cells, months):
    assert months_of(cells) == months


def test_stretches_of_tools_add_up_to_their_usage(spotting_lake):
    sums = "SELECT video_id, tool, sum(duration_s), count(*) FROM tool_segments GROUP BY ALL ORDER BY ALL"
    usage = "SELECT video_id, tool, duration_s, appearances FROM tool_usage WHERE appearances ORDER BY ALL"
    found, expected = ([tuple(row.values()) for row in rows(spotting_lake, q)] for q in (sums, usage))
    assert found == expected != []
    # The tool labels end at 60 s, which is too early for the longer videos.
    sources = rows(spotting_lake, "SELECT DISTINCT video_id, source FROM case_tools ORDER BY ALL")
    assert [row["source"] for row in sources] == [
        "labels" if 0.9 * video.duration_s <= 60 else "on-spots@1" for video in spotting_lake.videos()
    ]

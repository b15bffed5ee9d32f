"""`phase_segments` and `phase_durations` give whole, current timelines, or say that they do not."""

import json
import re
from collections import Counter
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from surglake.ingestion import ingest
from surglake.reporting.report import write_result
from surglake.scoring import score_model
from surglake.storage import Location
from surglake.timeline import phase_seconds
from surglake_schemas.records import Interval, Labels
from surglake_schemas.settings.ingest import IngestSettings
from surglake_schemas.tables import FRAMES, PREDICTIONS, VIDEOS
from tests.scored_lake import add_model, add_videos, grey_jpeg, switching_at, write
from tests.unit.test_queries import QUERIES

PHASES = ["Open", "Work", "Close"]
WHOLE = (Interval(0, 20, "Open"), Interval(20, 40, "Work"), Interval(40, 60, "Close"))


def videos(lake, *names, truth=()):
    add_videos(lake, dict.fromkeys(names, "test"), phases=PHASES, truth=truth)


def model(lake, name, *switches, video_ids=("a",), phases=PHASES, **more):
    return add_model(lake, name, dict.fromkeys(video_ids, switching_at(*switches)), phases=phases, **more)


def correct(lake, video_id, *segments):
    intervals = [Interval(*segment) for segment in segments]
    lake.labels.correct("d", video_id, intervals, "someone", lake.labels.version("d", video_id))


def durations(lake, video_id="a", **options):
    """The seconds of each phase, the source, and whether it is partial."""
    rows = lake.sql("FROM phase_durations WHERE video_id = ?", [video_id], **options).to_pylist()
    assert len({row["phase"] for row in rows}) == len(rows)
    (about,) = {(row["source"], row["partial"]) for row in rows} or {(None, None)}
    return {row["phase"]: row["duration_s"] for row in rows}, *about


def test_a_few_labelled_seconds_are_completed_by_the_prediction(lake):
    videos(lake, "a", "b")
    model(lake, "m", 20, 45)
    for video_id in "ab":
        correct(lake, video_id, (17.5, 22.5, "Work"))
    assert durations(lake) == ({"Open": 17.5, "Work": 27.5, "Close": 15}, "labels+m@1", False)
    assert lake.sql("SELECT max(segments) AS n FROM phase_durations")["n"].to_pylist() == [1]
    assert durations(lake, "b") == ({"Work": 5}, "labels", True)


def test_confirmed_and_unconfirmed_segments_make_one_row(lake):
    videos(lake, "a")
    correct(lake, "a", (0, 10, "Open", "person"), (10, 30, "Open", "model"), (30, 60, "Work", "model"))
    assert durations(lake) == ({"Open": 30, "Work": 30}, "labels+model_labels", False)


def test_the_gaps_that_a_datasets_files_leave_are_no_fault(lake):
    gappy = (Interval(9, 20, "Open"), Interval(30, 40, "Work"), Interval(45, 55, "Close"))
    videos(lake, "a", "b", "c", truth=gappy)
    lake.labels.ingest("d", {"c": Labels(WHOLE[:1])})
    model(lake, "m", 20, 40, video_ids="abc")
    correct(lake, "b", (9, 21, "Open"), *gappy[1:])
    assert durations(lake) == ({"Open": 11, "Work": 10, "Close": 10}, "labels", False)
    assert durations(lake, "b") == ({"Open": 12, "Work": 10, "Close": 10}, "labels", False)
    assert durations(lake, "c") == ({"Open": 20}, "labels", True)


def test_a_person_who_stops_short_of_what_the_files_cover_has_not_finished(lake):
    videos(lake, "a", "b")
    lake.labels.ingest("d", {"b": Labels(WHOLE)})
    correct(lake, "a", *WHOLE[:2], (40, 52, "Close"))
    assert durations(lake)[2] is True


def test_every_video_of_cataract_101_is_whole(lake, test_data):
    ingest(lake, Location.of(test_data / "cataract-101"), "d", IngestSettings())
    query = (
        "SELECT count(DISTINCT video_id) AS n, sum(duration_s) AS s FROM phase_durations WHERE NOT partial"
    )
    assert lake.sql(query).to_pylist() == [{"n": 101, "s": pytest.approx(49355.16)}]


def test_a_replaced_videos_predictions_show_nowhere_but_in_the_past(lake):
    videos(lake, "a", "b")
    model(lake, "m", 20, 40, video_ids="ab")
    before = lake.table_versions(VIDEOS, FRAMES, PREDICTIONS)
    lake.samples.commit(FRAMES, [write(lake, FRAMES, "d", "a", "new", None, [0], jpeg=[grey_jpeg(0)])])
    lake.save_videos([replace(lake.videos("d")[0], fingerprint="new")])
    for view in ("predicted_segments", "phase_segments", "phase_durations"):
        assert lake.sql(f"SELECT DISTINCT video_id FROM {view}")["video_id"].to_pylist() == ["b"]
    assert durations(lake, versions=before)[0] == dict.fromkeys(PHASES, 20)


def test_the_views_follow_the_live_version(lake):
    videos(lake, "a", "b")
    model(lake, "m", 20, 40, video_ids="ab")
    model(lake, "m", 1, 2, video_ids="ab")
    model(lake, "m", 10, 30)
    assert durations(lake) == (dict.fromkeys(PHASES, 20), "m@1", False)
    lake.models.promote("m@3")
    assert durations(lake) == ({"Open": 10, "Work": 20, "Close": 30}, "m@3", False)
    assert durations(lake, "b")[1] == "m@1"


def test_predictions_take_the_datasets_spelling(lake):
    videos(lake, "a")
    model(lake, "m", 20, 40, phases=["open", "WORK", "Rest"], home="other")
    assert durations(lake)[0] == {"Open": 20, "Work": 20, "Rest": 20}


def test_the_documented_queries_count_whole_timelines_once(lake):
    def run(containing):
        return [
            tuple(row.values()) for row in lake.sql(next(q for q in QUERIES if containing in q)).to_pylist()
        ]

    videos(lake, "a", "b", "c")
    lake.labels.ingest("d", {"a": Labels(WHOLE)})
    model(lake, "m", 30, 50, video_ids="ab")
    for video_id in "bc":
        correct(lake, video_id, (0, 5, "Open"))
    assert [row[:3] for row in run("median_s")] == [("Open", 2, 25), ("Work", 2, 20), ("Close", 2, 15)]
    assert run("surgeon")[:3] == [("A", "Close", 20), ("A", "Open", 20), ("A", "Work", 20)]
    assert sorted(run("next_phase")) == [("Open", "Work", 2), ("Work", "Close", 2)]


def test_the_report_times_models_only_where_there_is_truth(lake, tmp_path):
    videos(lake, "a", "b", truth=(Interval(10, 20, "Open"), Interval(30, 50, "Work")))
    correct(lake, "b", (0, 5, "Open"))
    write_result(score_model(lake, model(lake, "m", 25, 45, video_ids="ab")), tmp_path / "report.html")
    data = json.loads(re.search(r'id="data">(.*?)</script>', (tmp_path / "report.html").read_text())[1])
    assert [tuple(row.values()) for row in data["durations"]] == [
        *(("a", "Open", "Truth", 10), ("a", "Work", "Truth", 20)),
        *(("a", "Open", "m@1", 10), ("a", "Work", "m@1", 15), ("a", "Close", "m@1", 5)),
    ]


@given(st.lists(st.tuples(st.sampled_from("AB"), st.sampled_from("XY ")), max_size=30))
def test_seconds_within_intervals_are_those_counted_one_by_one(seconds):
    def runs(names):
        edges = np.flatnonzero([a != b for a, b in zip([None, *names], [*names, None], strict=True)]).tolist()
        return [Interval(a, b, names[a]) for a, b in pairwise(edges) if names[a] != " "]

    said, truth = ([second[side] for second in seconds] for side in (0, 1))
    assert phase_seconds(runs(said), runs(truth)) == Counter(a for a, b in seconds if b != " ")

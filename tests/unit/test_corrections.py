"""What a correction does to the lake: its authors, the dataset's phases, and the label file behind it."""

from dataclasses import replace
from datetime import UTC, datetime

import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient
from hypothesis import given, settings
from hypothesis import strategies as st

from surglake.evaluation.protocols import PROTOCOLS
from surglake.lake import Lake
from surglake.lake.labels import LabelConflict
from surglake_schemas.procedures import CHOLEC80_PHASES
from surglake_schemas.records import Interval, Labels, Video
from surglake_schemas.tables import LABEL_HISTORY, PHASE_LABELS, TABLES
from surglake_serving.review import router
from tests import case_folder
from tests.case_folder import edit
from tests.editing import stored
from tests.scored_lake import add_videos

source, run = case_folder.source, case_folder.run
FILE = [(0, 2, "Open"), (2, 6, "Close")]
MOVED = [(0, 3, "Open"), (3, 6, "Close")]


@pytest.fixture
def put(lake):
    app = FastAPI()
    app.include_router(router(lake, None))
    client = TestClient(app, base_url="http://127.0.0.1/review/api")

    def put(change, base, author="Ann", video="a", status=200, **more):
        """`change` is a list of segments, or `clear`, `file` or `restore`."""
        path = f"labels/{change}" if isinstance(change, str) else "labels"
        segments = [] if isinstance(change, str) else [(*s, "person")[:4] for s in change]
        body = {"author": author, "base_version": base, "segments": segments, **more}
        response = client.put(path, params={"dataset": "d", "video": video}, json=body)
        assert response.status_code == status, response.text
        return response.json()

    return put


def test_a_refused_save_changes_no_table(lake, source, run, put):
    run()
    put(MOVED, 1)
    before = lake.table_versions(*TABLES.values())
    put([(0, 6, "Clsoe")], 1, "Bob", status=409)
    put([(0, 6, "\u200b")], 2, status=422)
    put([(n / 200, (n + 1) / 200, f"Step {n}") for n in range(1001)], 2, status=422)
    put("restore", 2, status=422, version=9)
    put("clear", 2, " ", status=422)
    put("clear", 0, video="other", status=404)
    assert lake.table_versions(*TABLES.values()) == before


def test_a_save_that_loses_a_race_at_the_last_moment_leaves_no_phase(lake, source, run, monkeypatch):
    run()
    write = lake.rows._write

    def rival_first(table, rows):
        if table is PHASE_LABELS:
            Lake(lake.root).labels.correct("d", "a", [Interval(0, 6, "Open")], "Bob", 1)
        return write(table, rows)

    monkeypatch.setattr(lake.rows, "_write", rival_first)
    with pytest.raises(LabelConflict, match="by Bob"):
        lake.labels.correct("d", "a", [Interval(0, 6, "Clsoe")], "Ann", 1)
    assert (lake.dataset("d").phases, stored(lake)) == (["Open", "Close"], [(0, 6, "Open")])


def test_a_mended_phase_gives_the_relaxed_protocol_back(lake, put):
    add_videos(lake, {"a": "test", "b": "test"}, "d", CHOLEC80_PHASES, [Interval(0, 60, CHOLEC80_PHASES[0])])
    for video in "ab":
        put([(0, 30, "Preperation"), (30, 60, CHOLEC80_PHASES[1])], 1, video=video)
    assert put([(0, 60, "preparation")], 2)["phases"] == [*CHOLEC80_PHASES, "Preperation"]
    assert put("clear", 2, video="b")["phases"] == list(CHOLEC80_PHASES)
    assert PROTOCOLS["cholec80-relaxed"].fits(lake.dataset("d").phases)
    assert put("restore", 3, version=2)["phases"] == [*CHOLEC80_PHASES, "Preperation"]


def test_names_fold_as_the_readers_fold_them(lake, source, run, put):
    run()
    names = ["Détach  lens", "detach_Lens", "ＯＰＥＮ", "Step 1.2", "step 12"]  # noqa: RUF001
    put([(at, at + 1, name) for at, name in enumerate(names)], 1)
    assert stored(lake, "phase") == [(n,) for n in ("Détach lens", "Détach lens", "Open", *names[3:])]
    assert lake.dataset("d").phases == ["Open", "Close", "Détach lens", *names[3:]]


def test_a_phase_stays_while_a_file_or_a_correction_names_it(lake, source, run, put):
    run()
    put([(0, 6, "Rinse")], 1)
    edit(source / "labels.csv", "a,0,2,Open", "a,0,2,rinse")
    run()
    assert put(MOVED, 2)["phases"] == ["Open", "Close", "Rinse"]
    put([(0, 6, "Rinse")], 1, video="b")
    edit(source / "labels.csv", "rinse", "Open")
    run()
    assert lake.dataset("d").phases == ["Open", "Close", "Rinse"]
    assert put("file", 2, video="b")["phases"] == ["Open", "Close"]


def test_untouched_rows_keep_their_author_origin_and_date(lake, put):
    rows = [(0, 10, "Open"), (10, 20, "Open"), (20, 40, "Cut"), (40, 60, "Close")]
    add_videos(lake, {"a": "test"}, "d", ["Open", "Cut", "Close"], [Interval(*row) for row in rows])
    columns = "end_s, origin, author, labelled_at"
    from_file = stored(lake, columns)
    put([(0, 20, "Open"), (20, 40, "Cut"), (40, 50, "Close")], 1)
    by_ann = stored(lake, columns)
    answer = put([(0, 20, "Open"), (20, 40, "Open", "model"), (40, 50, "Close")], 2, "Bob")
    assert by_ann[:3] == from_file[:3] and by_ann[3][:3] == (50, "person", "Ann")
    assert [row for row in stored(lake, columns) if row[2] != "Bob"] == [*from_file[:2], by_ann[3]]
    assert (answer["author"], set(stored(lake, "label_version, saved_by"))) == ("Bob", {(3, "Bob")})
    assert put(answer["segments"], 3, "Cy")["version"] == 3


def test_a_repeated_save_is_recognised_even_after_anothers(lake, source, run, put):
    run()
    assert [put(MOVED, 1)["version"] for _ in range(2)] == [2, 2]
    put(MOVED, 1, "Bob", status=409)
    put(FILE, 2, "Bob")
    again = put(MOVED, 1)
    assert (again["version"], again["latest_version"], stored(lake)) == (2, 3, FILE)


def test_a_correction_that_only_removes_a_segment_outlives_ingest(lake, source, run, put):
    run()
    put(FILE[:1], 1)
    edit(source / "labels.csv", "a,2,6", "a,3,6")
    run()
    assert stored(lake, "end_s, origin") == [(2, "file")]
    assert lake.labels.corrected("d") == {"a"}


def test_going_back_gives_the_file_as_last_ingested_and_then_follows_it(lake, source, run, put):
    run()
    put(MOVED, 1)
    edit(source / "labels.csv", "a,2,6", "a,4,6")
    run()
    assert stored(lake) == MOVED
    assert sorted(run().unchanged) == ["a", "b", "c"]
    assert put("file", 2)["version"] == 3
    assert stored(lake, "start_s, origin, author") == [(0, "file", "ingest"), (4, "file", "ingest")]
    edit(source / "labels.csv", "a,4,6", "a,5,6")
    assert run().updated == ["a"]
    assert stored(lake, "start_s, label_version") == [(0, 4), (5, 4)]


def test_cleared_labels_stay_cleared_and_versions_count_on(lake, source, run, put):
    run()
    assert [put("clear", 1)["version"] for _ in range(2)] == [2, 2]
    for reading in ({}, {"jpeg_quality": 50}):
        run(**reading)
        assert stored(lake) == []
    put(MOVED, 0, "Bob", status=409)
    assert put(MOVED, 2)["version"] == 3


def test_a_file_that_changed_behind_a_correction_of_the_first_release_is_read_again(lake, source, run, put):
    run()
    edit(source / "labels.csv", "a,2,6", "a,4,6")
    run()
    key = {"dataset": "d", "video_id": "a", "labelled_at": datetime.now(UTC), "start_s": 0, "end_s": 6}
    first = {"kind": "phase_labels", "name": "Open", "origin": "file", "author": "ingest", "label_version": 1}
    lake.rows.replace(LABEL_HISTORY, [key | first])
    lake.rows.replace(
        PHASE_LABELS, [key | {"phase": "Close", "origin": "model", "author": "Bob", "label_version": 2}]
    )
    assert lake.labels.corrected("d") == {"a"}
    assert put("file", 2)["segments"] == [[0, 6, "Open", "file"]]
    run()
    assert stored(lake) == [(0, 2, "Open"), (4, 6, "Close")]


def test_a_video_gets_a_split_only_with_a_confirmed_label_and_then_its_patients(lake, put):
    add_videos(lake, {})
    tested = Video("d", "tested", split="test", patient="P-01", duration_s=9)
    lake.save_videos([tested, replace(tested, video_id="a", split=None, patient="p1")])
    assert put([(0, 9, "Open", "model")], 0)["split"] is None
    assert put([(0, 9, "Open")], 1)["split"] == "test"


STEPS = st.tuples(st.sampled_from(["ingest", "correct", "clear", "file", "restore"]), st.integers(0, 3))


@settings(max_examples=8)
@given(st.lists(STEPS, min_size=6, max_size=9))
def test_any_run_of_changes_matches_a_list_of_versions(tmp_path_factory, steps):
    labels = Lake(tmp_path_factory.mktemp("lake")).labels
    file, corrected, versions = (), False, [()]
    for step, n in steps:
        base, drawn = len(versions) - 1, (Interval(0, n, "Open"),) if n else ()
        if step == "ingest":
            assert labels.ingest("d", {"a": Labels(drawn)}) == (["a"] if corrected else [])
            file = drawn
            wanted = versions[-1] if corrected else file
        elif step == "correct":
            wanted = (Interval(0, 1 + n, "Close", "person"),)
            labels.correct("d", "a", wanted, "Ann", base)
        elif step == "restore" and 0 < n <= base:
            wanted = versions[n]
            labels.restore("d", "a", n, "Ann", base)
        else:
            wanted = file if step == "file" else ()
            (labels.follow_file if step == "file" else labels.clear)("d", "a", "Ann", base)
        is_correction = corrected if step == "ingest" else wanted != file
        if (wanted, is_correction) != (versions[-1], corrected):
            versions.append(wanted)
        corrected = is_correction
        assert [(v.number, v.intervals) for v in labels.history("d", "a")] == list(enumerate(versions))
        assert labels.read("d").get("a", Labels()).phases == wanted
        assert labels.from_files("d").get("a", Labels()).phases == file
        assert labels.corrected("d") == ({"a"} if corrected else set())

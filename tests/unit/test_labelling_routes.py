"""What the Label view's routes do to the lake."""

import pytest

from surglake.lake import Lake
from surglake_schemas.records import Interval, video_key
from surglake_schemas.tables import PHASE_TIMESTAMPS, TABLES
from tests import case_folder
from tests.case_folder import splits
from tests.page_client import page_client
from tests.scored_lake import add_model, add_videos, switching_at

source, run = case_folder.source, case_folder.run


@pytest.fixture
def put(lake):
    client = page_client(lake)

    def put(path, json, status=204, **query):
        response = client.put(path, params={"dataset": "d", **query}, json=json)
        assert response.status_code == status, response.text
        return response

    return put


@pytest.fixture
def unlabelled(source, run):
    (source / "labels.csv").unlink()
    (source / "videos.csv").write_text("video,patient\na,P1\nb,P1\nc,P2\n")
    run()


def mark(put, time_s, phase, video="a", status=204):
    put("timestamps", {"author": "Ann", "time_s": time_s, "phase": phase}, status, video=video)


def test_named_phases_keep_their_order_until_they_are_removed(lake, unlabelled, run, put):
    put("names", ["Open", "Cut", " open ", "Clsoe"], kind="phases")
    mark(put, 1, "Cut")
    mark(put, 1, None)
    run()
    assert lake.dataset().phases == ["Open", "Cut", "Clsoe"]

    mark(put, 5, "Clsoe")
    assert "labels use it" in put("names/remove", {"name": "Clsoe"}, 422, kind="phases").text
    put("names/rename", {"name": "Clsoe", "to": "Close"}, kind="phases")
    put("names/remove", {"name": "Cut"}, kind="phases")
    assert lake.dataset().phases == ["Open", "Close"]
    assert [i.name for i in lake.labels.read("d")["a"].timestamps] == ["Close"]


def test_a_first_label_puts_the_patient_in_training_and_a_test_video_stays_out(lake, unlabelled, put):
    put("names", ["Hook", "Bag"], kind="tools")
    put("split", {"split": "test"}, video="c")
    for video in "aac":
        put("tags", {"author": "Ann", "time_s": 2, "tools": {"Hook": True, "Bag": False}}, video=video)
        mark(put, 1, "Open", video)
    assert splits(lake) == {"a": "train", "b": "train", "c": "test"}
    assert lake.tags.count("d") == {"a": 1, "c": 1}
    put("names/remove", {"name": "Hook"}, 422, kind="tools")

    client = page_client(lake)
    assert client.get("progress", params={"dataset": "d"}).json()["tools"] == [["Hook", 1], ["Bag", 0]]
    moment = client.get("moment", params={"dataset": "d", "video": "c", "time_s": 2.3}).json()
    assert (moment["time_s"], moment["split"], moment["tags"]) == (2, "test", {"Hook": True, "Bag": False})


def test_a_timestamp_that_a_colleague_saves_at_the_last_moment_stays(lake, unlabelled, put, monkeypatch):
    write, rivals = lake.rows._write, [[(4.0, "Close")]]

    def rival_first(table, rows):
        if table is PHASE_TIMESTAMPS and rivals:
            Lake(lake.root).timestamps.save("d", "a", rivals.pop(), "Bob", 0)
        return write(table, rows)

    monkeypatch.setattr(lake.rows, "_write", rival_first)
    mark(put, 1.2, "Open")
    assert [(i.start_s, i.name) for i in lake.labels.read("d")["a"].timestamps] == [
        (1.2, "Open"),
        (4, "Close"),
    ]


def test_what_is_refused_changes_no_table(lake, unlabelled, put):
    before = lake.table_versions(*TABLES.values())
    mark(put, 99, "Open", status=422)
    mark(put, 1, "Open", video="z", status=404)
    put("tags", {"author": "Ann", "time_s": 2, "tools": {"Hook": True}}, 422, video="a")
    put("names", ["Open", "\u200b"], 422, kind="phases")
    put("names", ["Open"], 422, kind="phases", dataset="other")
    put("split", {"split": "holdout"}, 422, video="a")
    late = {"author": "Ann", "base_version": 0, "segments": [[0, 9, "Open", "person"]]}
    put("own-labels", late, 422, video="a")
    assert lake.table_versions(*TABLES.values()) == before


def test_a_blind_annotator_is_sent_nothing_that_others_have_said(lake):
    add_videos(lake, {"a": "val"}, "d", ["Open", "Cut", "Close"], [Interval(0, 17.25, "Open")])
    add_model(lake, "m", {"a": switching_at(26, 44)}, phases=["Open", "Cut", "Close"])
    lake.annotators.save("d", "a", [Interval(0, 17.25, "Cut")], "Bob", 0)
    lake.annotators.save("d", "a", [Interval(0, 30, "Close")], "Ann", 0)
    lake.timestamps.save("d", "a", [(17.25, "Cut")], "Bob", 0)
    client, key = page_client(lake), {"dataset": "d", "video": "a"}
    assert all(word in client.get("surgery", params=key).text for word in ("17.25", "Bob", "m@1"))
    blind = client.get("surgery", params={**key, "annotator": "ann"})
    assert not any(word in blind.text for word in ("17.25", "Bob", "m@1"))
    assert blind.json()["labels"]["segments"] == [[0, 30, "Close", "person"]]


def test_the_models_that_learnt_from_a_video_are_named_before_it_moves(lake):
    add_videos(lake, {"a": "train", "b": "test"})
    add_model(lake, "m", {}, trained_on={video_key("d", "a"): ""})
    client = page_client(lake)
    found = [
        client.get("split", params={"dataset": "d", "video": video}).json()["learnt_by"] for video in "ab"
    ]
    assert found == [["m@1"], []]

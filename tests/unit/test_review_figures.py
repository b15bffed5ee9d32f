"""The page's figures are those of `evaluate`."""

import asyncio
from functools import partial

import numpy as np
import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient

from surglake.scoring import score_model
from surglake.upkeep.phase_names import rename_phase
from surglake_schemas.procedures import CHOLEC80_PHASES
from surglake_schemas.records import Interval, Labels
from surglake_serving.review import router
from surglake_serving.review.lookups import Lookups
from tests.scored_lake import PHASES, TRUTH, add_model, add_videos, switching_at


@pytest.fixture
def client(lake):
    app = FastAPI()
    app.include_router(router(lake, partial(asyncio.to_thread, Lookups(lake).answer)))
    return TestClient(app, base_url="http://127.0.0.1/review/api")


def overview(client, model):
    return client.get("overview", params={"dataset": "d", "model": model}).json()


def agreements(client, model):
    return {entry["video"]: entry["agreement"] for entry in overview(client, model)["videos"]}


def disagreements(client, video, model, labels, **other):
    query = {"dataset": "d", "video": video, "model": model, **other}
    return client.post("disagreements", params=query, json=labels).json()


def random_labels(rng):
    """Boundaries between samples, with gaps and model-made segments."""
    edges_s = np.sort(rng.uniform(0, 60, 12)).tolist()
    return tuple(
        Interval(edges_s[n], edges_s[n + 1], PHASES[rng.integers(3)], "model" if n % 4 == 1 else "file")
        for n in range(11)
        if n % 5 != 3
    )


def test_agreement_and_disagreements_are_evaluates_on_random_timelines(lake, client):
    rng = np.random.default_rng(0)
    labels = {f"v{n}": random_labels(rng) for n in range(12)}
    answers = {video: switching_at(*np.sort(rng.integers(60, size=8))) % 3 for video in labels}
    add_videos(lake, dict.fromkeys(labels, "test"))
    lake.labels.ingest("d", {video: Labels(intervals) for video, intervals in labels.items()})
    model = add_model(lake, "m", answers, phases=[name.upper() for name in PHASES])

    scored = score_model(lake, "m").figures["per_video"]
    assert agreements(client, model) == pytest.approx({v: row["accuracy"] for v, row in scored.items()})
    for video, intervals in labels.items():
        wrong = [
            second
            for start_s, end_s, phase, origin in intervals
            for second in range(60)
            if origin != "model" and start_s <= second < end_s and PHASES[answers[video][second]] != phase
        ]
        stretches = disagreements(client, video, model, intervals)["stretches"]
        assert [second for start_s, end_s in stretches for second in range(int(start_s), int(end_s))] == wrong


def test_agreement_follows_new_labels_at_once(lake, client):
    add_videos(lake, {"v": "test"})
    model = add_model(lake, "m", {"v": switching_at(26, 40)})
    assert agreements(client, model) == {"v": 0.9}
    for labels, agreement in (([Interval(0, 26, "Open")], 1), ([], None)):
        lake.labels.ingest("d", {"v": Labels(tuple(labels))})
        assert agreements(client, model) == {"v": agreement}


def test_a_renamed_phase_keeps_its_agreement_and_its_place_in_an_explanation(lake, client):
    add_videos(lake, {"v": "test"})
    model = add_model(lake, "m", {"v": switching_at(26, 40)})
    assert overview(client, model)["videos"][0]["segments"][0] == [0, 26, "Open"]
    rename_phase(lake, "d", "Open", "Access")
    [said] = overview(client, model)["videos"]
    assert (said["segments"][0], said["agreement"]) == ([0, 26, "Access"], 0.9)
    why = client.get("why", params={"dataset": "d", "video": "v", "model": model, "time_s": 3}).json()
    assert (why["phase"], why["probabilities"][0]) == ("Access", ["Access", pytest.approx(0.8)])


def test_a_model_that_evaluate_refuses_has_its_own_colours_and_no_agreement(lake, client):
    add_videos(lake, {"v": "test"})
    model = add_model(lake, "m", {"v": switching_at(20)}, phases=["Open", "Dock"], home="elsewhere")
    found = overview(client, model)
    assert "cannot be scored" in found["unscorable"] and found["videos"][0]["agreement"] is None
    assert [phase["name"] for phase in found["phases"]] == [*PHASES, "Dock"]


def test_another_model_stands_in_only_where_there_is_no_truth(lake, client):
    add_videos(lake, {"v": "test"})
    model, other = (add_model(lake, f"m{at}", {"v": switching_at(at, 40)}) for at in (22, 25))
    unconfirmed = [interval._replace(origin="model") for interval in TRUTH]
    assert disagreements(client, "v", model, TRUTH, other=other) == {
        "against": "labels",
        "stretches": [[20, 22]],
    }
    for labels in ([], unconfirmed):
        found = disagreements(client, "v", model, labels, other=other)
        assert found == {"against": other, "stretches": [[22, 25]]}


def test_the_cohorts_durations_are_sqls_and_leave_out_partial_timelines(lake, client):
    add_videos(lake, dict.fromkeys(["whole", "begun", "unconfirmed", "unlabelled"], "test"))
    lake.labels.ingest("d", {"unlabelled": Labels()})
    lake.labels.correct("d", "begun", [Interval(0, 5, "Open")], "Ann", 1)
    lake.labels.correct("d", "unconfirmed", [*TRUTH[:2], TRUTH[2]._replace(origin="model")], "Ann", 1)
    model = add_model(lake, "m", {"unlabelled": switching_at(7, 50), "whole": switching_at(9, length=30)})

    for source, video, seconds, partial_ones in (
        (None, "whole", [20, 20, 20], ["begun", "unconfirmed"]),
        (model, "unlabelled", [7, 43, 10], ["whole"]),
    ):
        query = {"dataset": "d"} | ({"model": source} if source else {})
        videos = client.get("durations", params=query).json()["videos"]
        rows = [(entry["video"], *pair) for entry in videos for pair in entry["seconds"]]
        assert rows == [(video, *pair) for pair in zip(PHASES, seconds, strict=True)]
        assert [entry["video"] for entry in videos if entry["is_partial"]] == partial_ones
        by_sql = lake.sql(
            "select video_id, phase, duration_s from phase_durations where source = ? and not partial",
            [source or "labels"],
        )
        assert set(rows) == {tuple(row.values()) for row in by_sql.to_pylist()}


def test_a_protocol_stays_on_offer_after_a_rename(lake, client):
    add_videos(lake, {"v": "test"}, phases=CHOLEC80_PHASES, truth=[Interval(0, 60, "Preparation")])
    rename_phase(lake, "d", "Preparation", "Access")
    assert "cholec80-relaxed" in client.get("datasets").json()[0]["protocols"]

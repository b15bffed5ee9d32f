"""Several annotators: their own labels, their agreement, and the one truth."""

import json
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import cohen_kappa_score
from typer.testing import CliRunner

from surglake.evaluation.agreement import boundary_distances_s, confusion, disputes, kappa, majority
from surglake.ingestion.adjudication import adjudicate
from surglake.lake.labels import LabelConflict
from surglake.scoring.agreement import TRUTH, agreement
from surglake.upkeep.datasets import remove_dataset
from surglake.upkeep.erasure import erase
from surglake.upkeep.phase_names import rename_phase
from surglake.upkeep.subject import find_subject
from surglake_cli.app import app
from surglake_schemas.errors import UsageError
from surglake_schemas.records import Interval, video_key
from tests.scored_lake import add_model, add_videos, switching_at

PHASES = ["Open", "Cut", "Close"]


def timeline(*edges, origin="person"):
    return [Interval(*edge, origin) for edge in zip(edges, edges[1:], PHASES, strict=False)]


def per_second(phases, length=60):
    return [next((i.name for i in phases if i.start_s <= t < i.end_s), "") for t in range(length)]


OPINIONS = {"Ann": timeline(0, 20, 40, 60), "Bob": timeline(0, 24, 40, 60), "Cy": timeline(5, 22, 46, 60)}


@pytest.fixture
def three(lake):
    add_videos(lake, dict.fromkeys("ab"), phases=PHASES, truth=())
    lake.annotators.load("d", dict.fromkeys("ab", OPINIONS))
    return lake


def test_each_annotator_sees_and_saves_only_their_own(three):
    store = three.annotators
    assert store.own("d", "a", "Dee").intervals == () and not three.labels.read("d")
    assert store.save("d", "a", timeline(0, 30), "ann", 1) == 2
    assert store.save("d", "a", timeline(0, 30), "ann", 1) == 2
    assert store.save("d", "a", [Interval(0, 9, "Rinse")], "Dee", 1) == 3
    with pytest.raises(LabelConflict):
        store.save("d", "a", timeline(0, 31), "Ann", 1)
    assert store.read("d")["a"]["Bob"] == tuple(OPINIONS["Bob"])
    assert store.own("d", "a", "Ann").intervals == tuple(timeline(0, 30))
    assert three.dataset("d").phases == [*PHASES, "Rinse"]
    store.save("d", "a", [], "Dee", 3)
    assert three.dataset("d").phases == PHASES and store.names("d") == list(OPINIONS)


def test_timestamps_are_saved_as_a_whole_and_are_no_phase_labels(three):
    clicks = [(50, "close"), (3, "Open")]
    assert [three.timestamps.save("d", "a", clicks, "Ann", 0) for _ in range(2)] == [1, 1]
    stored = three.labels.read("d")["a"]
    assert stored.timestamps == (Interval(3, 3, "Open", "person"), Interval(50, 50, "Close", "person"))
    assert not stored.phases
    with pytest.raises(LabelConflict):
        three.timestamps.save("d", "a", clicks[:1], "Bob", 0)
    for wrong in ([(61, "Open")], [(float("nan"), "Open")], [(3, "Open"), (3, "Cut")]):
        with pytest.raises(UsageError):
            three.timestamps.save("d", "a", wrong, "Ann", 1)
    assert three.timestamps.save("d", "a", [], "Bob", 1) == 2 and not three.labels.read("d")


def test_both_follow_a_rename_and_leave_with_their_footage_or_dataset(three):
    for video_id in "ab":
        three.timestamps.save("d", video_id, [(3, "Open")], "Ann", 0)
    rename_phase(three, "d", "Open", "Access")
    three.labels.start_afresh("d", ["a"])
    for table in ("annotator_phases", "phase_timestamps"):
        assert three.sql(f"SELECT DISTINCT video_id FROM {table}")["video_id"].to_pylist() == ["b"]
        assert len(three.sql(f"FROM {table} WHERE phase = 'Access'"))
    assert not len(three.sql("FROM label_history WHERE name = 'Open'"))
    with pytest.raises(UsageError, match="replaced"):
        three.annotators.save("d", "a", timeline(0, 9), "Ann", 1)
    three.annotators.save("d", "a", timeline(0, 9), "Ann", 2)
    erase(three, find_subject(three, "b"))
    for table in ("annotator_phases", "phase_timestamps", "label_history"):
        assert not len(three.sql(f"FROM {table} WHERE video_id = 'b'"))
    remove_dataset(three, "d")
    assert not three.annotators.read("d") and not three.labels.read("d")


@given(
    st.lists(st.tuples(st.integers(-1, 2), st.integers(-1, 2)), min_size=1).filter(
        lambda p: len({*sum(p, ())}) > 1
    )
)
def test_kappa_is_scikit_learns(pairs):
    one, other = np.array(pairs).T
    assert kappa(confusion(one, other, 3)) == pytest.approx(cohen_kappa_score(one, other))


@given(st.lists(st.sets(st.integers(0, 60), min_size=2, max_size=4).map(sorted), min_size=1, max_size=4))
def test_majority_and_disputes_equal_a_count_of_each_second(edges):
    people = {str(n): timeline(*own) for n, own in enumerate(edges)}
    votes = list(zip(*map(per_second, people.values()), strict=True))
    assert per_second(majority(people)) == [
        next((n for n in v if 2 * v.count(n) > len(v)), "") for v in votes
    ]
    disputed = [t for start_s, end_s, _ in disputes(people) for t in range(start_s, end_s)]
    assert disputed == [t for t, said in enumerate(votes) if len(set(said)) > 1]


def test_a_boundary_is_measured_to_one_of_its_own_phase():
    gapped = [Interval(0, 18, "Open"), Interval(23, 60, "Cut")]
    assert sorted(boundary_distances_s(timeline(0, 20, 40, 60), gapped, 60)) == [2, 3, 3, np.inf]


def test_a_model_is_scored_beside_the_people_on_videos_that_it_has_not_learnt(three):
    three.annotators.save("d", "a", timeline(0, 10, 60), "Bob", 1)
    answers = dict.fromkeys("ab", switching_at(21, 40))
    add_model(three, "m", answers, phases=PHASES, trained_on={video_key("d", "a"): ""})
    run = CliRunner().invoke(app, ["labels", "agreement", "--model", "m", "--lake", three.root.uri, "--json"])
    found = json.loads(run.stdout)
    beside = found["model"]
    assert beside["videos"] == ["b"] and "learnt" in found["warnings"][0]
    assert [pair["accuracy"] for pair in beside["pairs"]] == pytest.approx([59 / 60, 57 / 60, 48 / 55])
    expected = [cohen_kappa_score(*map(per_second, pair)) for pair in combinations(OPINIONS.values(), 2)]
    assert [pair["kappa"] for pair in found["per_video"]["b"]] == pytest.approx(expected)
    assert beside["people"]["kappa"] == pytest.approx(np.mean(expected)) != found["mean"]["kappa"]


def test_adjudication_makes_one_truth_and_replaces_it_only_by_name(three):
    assert adjudicate(three, author="Eve").saved == ["a", "b"]
    assert three.labels.read("d")["a"].phases == tuple(timeline(0, 22, 40, 60))
    assert {video.split for video in three.videos()} == {"train", "val"}
    assert adjudicate(three, author="Eve").unchanged == ["a", "b"]
    assert list(adjudicate(three, author="Eve", annotator="bob").left) == ["a", "b"]
    assert adjudicate(three, author="Eve", annotator="bob", video_ids=["a"]).saved == ["a"]
    with_truth = {pair.a: pair for pair in agreement(three, video_ids=["a"]).with_truth}
    assert (with_truth["Bob"].b, with_truth["Bob"].kappa) == (TRUTH, 1)
    assert three.labels.history("d", "a")[-1].saved_by == "Eve"

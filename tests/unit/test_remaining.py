"""The time left in an operation: what it learns from, its interval, and its scores."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from surglake.evaluation.remaining import by_clock, score_remaining
from surglake.extraction.predictions import extract_predictions
from surglake.inference.encoding import Encoding
from surglake.inference.inputs import video_inputs
from surglake.inference.recognizer import Recognizer
from surglake.lake import Lake
from surglake.lake.operations import whole_operations
from surglake.models.temporal.remaining import RemainingTime
from surglake.scoring import score_model
from surglake.training.plan import Request, make_plan
from surglake.training.remaining import Operation, fit_remaining
from surglake.training.runs import train
from surglake_schemas.outputs import REMAINING
from surglake_schemas.records import Interval, Labels
from tests.interruptions import interrupted, streamed


def operations(count, spread, seed):
    """Synthetic: four phases of independent, log-normal lengths."""
    random = np.random.default_rng(seed)
    for number in range(count):
        ids = np.repeat(range(4), (np.array([60, 400, 300, 90]) * random.lognormal(0, spread, 4)).astype(int))
        yield Operation(ids, 50.0 + np.arange(len(ids)), 50.0 + len(ids), str(number))


def scored(taught, spread, seed=0):
    """The mean error, the clock's, and the share in the interval, on other operations."""
    model, known = RemainingTime(5, 1), list(operations(taught, spread, seed))
    fit_remaining(model, known)
    rows = [
        score_remaining(
            each.times_s - 50,
            len(each.times_s),
            model(torch.tensor(each.phase_ids), torch.tensor(each.times_s)).numpy(),
            [len(other.times_s) for other in known],
        )
        for each in operations(60, spread, seed + 100)
    ]
    return [
        np.mean([row[n] for row in rows]) for n in ("remaining_mae_s", "clock_mae_s", "remaining_coverage")
    ]


def test_it_beats_the_clock_and_its_interval_holds_four_truths_in_five():
    error_s, clock_s, coverage = scored(60, 0.5)
    assert error_s < 0.8 * clock_s and 0.74 < coverage < 0.86


def test_its_interval_is_no_narrower_than_four_operations_justify():
    assert 0.72 < np.mean([scored(4, 0.5, seed)[2] for seed in range(8)]) < 0.93


def test_it_counts_down_in_a_procedure_that_runs_to_time():
    assert scored(20, 0.02)[0] < 0.04 * 850


def test_a_phase_never_shown_or_an_endless_operation_gives_a_sane_time():
    fit_remaining(model := RemainingTime(5, 1), list(operations(10, 0.5, 0)))
    for phase in range(5):
        likely, low, high = model(torch.full((90_000,), phase), torch.arange(90_000.0)).T
        assert ((low >= 0) & (low <= likely) & (likely <= high) & (high < 5000)).all()


@given(st.lists(st.integers(1, 50), min_size=1, max_size=9), st.integers(0, 60))
def test_the_clock_says_the_median_of_the_operations_still_going_on(durations_s, elapsed_s):
    expected = np.median([each - elapsed_s for each in durations_s if each > elapsed_s] or [0])
    assert by_clock(np.array([elapsed_s]), durations_s) == pytest.approx([expected])


def test_scores_near_the_end_and_without_an_estimate():
    elapsed_s = np.arange(1000.0)
    said_s = (1000 - elapsed_s)[:, None] * [1.1, 0.9, 1.2]
    said_s[:100] = np.nan
    scores = score_remaining(elapsed_s, 1000, said_s, [1200])
    assert scores["remaining_mae_at_5_s"] == pytest.approx(30) and scores["remaining_mae_at_30_s"] is None
    assert scores["remaining_mae_s"] == pytest.approx((sum(range(901, 1001)) + 0.1 * sum(range(901))) / 1000)
    assert (scores["clock_mae_s"], scores["remaining_coverage"]) == (200, 0.9)


def test_an_operation_that_is_cut_short_starts_late_or_is_unconfirmed_is_not_whole(phantom_lake):
    def case(name, phases, origin=(), duration_s=None):
        labels = tuple(Interval(100 * n, 100 * n + 100, phase, *origin) for n, phase in enumerate(phases))
        video = replace(phantom_lake.videos("phantom")[0], video_id=name)
        return replace(video, duration_s=duration_s or 100 * len(phases)), Labels(labels)

    whole = [case(f"whole{n}", "-abcde-") for n in range(20)] + [
        case("skips", "-abde-"),
        case("idle", "-abcde"),
    ]
    others = [case("cut", "-abc"), case("late", "cde-"), case("paused", "-a-")]
    others += [case("model", "-abcde-", ["model"]), case("unfinished", "-abcde-", duration_s=2000)]
    assert list(whole_operations(whole + others)) == [video.key for video, _ in whole]


@pytest.fixture(scope="module")
def timed(phantom_lake, tmp_path_factory):
    lake = Lake(shutil.copytree(phantom_lake.root.path, tmp_path_factory.mktemp("timed") / "lake"))
    return lake, train(lake, make_plan(lake, Request("tcn", "phantom", "timed", "tiny", {"epochs": 8})))


def test_streams_give_the_same_time_and_hold_it_while_nothing_is_seen(timed):
    lake, model = timed
    recognizer = Recognizer(model)
    vectors = next(iter(video_inputs(lake, "phantom", model.manifest.inputs).values())).load(model.manifest)
    encoding, seen = interrupted(vectors)
    whole, plain = recognizer.run([encoding], seen=seen), recognizer.run([Encoding(vectors)])
    live, half = streamed(recognizer, encoding, whole.times_s, seen), len(vectors) // 2
    for name in REMAINING:
        values = whole.outputs[name].values
        np.testing.assert_allclose(live.outputs[name].values, values, atol=1e-3)
        assert np.isnan(values[:20]).all() and len(set(values[19 + half : 28 + half])) == 1
        np.testing.assert_allclose(values[20 : 20 + half], plain.outputs[name].values[:half], atol=1e-3)


def test_evaluate_gives_the_error_that_sql_does(timed):
    lake, model = timed
    extract_predictions(lake, "phantom", model, [video.video_id for video in lake.videos("phantom")])
    result = score_model(lake, model.id)
    [video] = result.videos
    end_s = result.truths[video][-1].end_s
    [expected] = lake.sql(
        f"SELECT avg(abs(remaining_s - ({end_s} - time_s))) AS error_s FROM predictions "
        f"WHERE model = '{model.id}' AND video_id = '{video}' AND time_s < {end_s}"
    ).to_pylist()
    assert result.summary["remaining_mae_s"] == pytest.approx(expected["error_s"], rel=1e-4)
    assert result.summary["remaining_mae_s"] < 10 and result.summary["clock_mae_s"] is not None


@pytest.mark.parametrize("settings", [{"offline": True}, {"remaining_time": False}])
def test_a_model_that_knows_the_end_or_is_not_asked_gives_none(phantom_lake, settings):
    plan = make_plan(phantom_lake, Request("tcn", "phantom", "untimed", "tiny", settings))
    assert "remaining" not in plan.manifest.network

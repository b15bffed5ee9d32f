"""Metrics against scikit-learn, worked examples and brute force."""

from itertools import groupby

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from surglake.evaluation import score
from surglake.evaluation.segmentation import class_iou, mask_confusion, mask_scores
from surglake.evaluation.uncertainty import compare, intervals, seed_spread
from surglake_schemas.errors import SurglakeError, UsageError
from surglake_schemas.procedures import CHOLEC80_PHASES

PHASES = list("ABCD")


def one(truth, predicted, phases=PHASES, **options):
    return score({"v": np.array(truth)}, {"v": np.array(predicted)}, phases, **options).summary


def timeline(rng, length, phases=4, mean_run=8):
    return np.repeat(rng.integers(phases, size=length), rng.integers(1, 2 * mean_run, length))[:length]


def cohort(seed, videos=6, error_rate=0.2):
    rng = np.random.default_rng(0)
    truths = {f"v{i}": timeline(rng, 80 + 10 * i, mean_run=15) for i in range(videos)}
    rng = np.random.default_rng(seed + 1)
    return truths, {
        video: np.where(rng.random(len(truth)) < error_rate, timeline(rng, len(truth)), truth)
        for video, truth in truths.items()
    }


def segments(ids):
    found, start = [], 0
    for phase, run in groupby(ids):
        found.append((phase, start, start := start + len(list(run))))
    return found


def test_strict_and_tecno_differ_on_a_phase_that_is_only_predicted():
    assert one([0, 0, 1, 1], [0, 2, 1, 1])["f1"] == pytest.approx(5 / 6)
    assert one([0, 0, 1, 1], [0, 2, 1, 1], protocol="tecno")["f1"] == pytest.approx(5 / 9)


@pytest.mark.parametrize("seed", range(5))
def test_strict_equals_scikit_learn(seed):
    truths, predictions = cohort(seed, error_rate=0.9)
    result = score(truths, predictions, PHASES)
    for video, truth in truths.items():
        common = {
            "y_true": truth,
            "y_pred": predictions[video],
            "labels": np.unique(truth),
            "average": "macro",
        }
        expected = {
            "precision": metrics.precision_score(**common, zero_division=np.nan),
            "recall": metrics.recall_score(**common),
            "jaccard": metrics.jaccard_score(**common),
            "f1": metrics.f1_score(**common),
        }
        assert {name: result.per_video[video][name] for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(30))
def test_segment_scores_equal_brute_force(seed):
    rng = np.random.default_rng(seed)
    truth, predicted = timeline(rng, 90, 3), timeline(rng, 90, 3, mean_run=1 + seed % 12)
    true, claimed = segments(truth), segments(predicted)
    row = list(range(len(claimed) + 1))
    for i, (a, *_) in enumerate(true, 1):
        above, row = row, [i]
        for j, (b, *_) in enumerate(claimed, 1):
            row.append(min(above[j] + 1, row[-1] + 1, above[j - 1] + (a != b)))
    result = one(truth, predicted)
    assert result["edit"] == pytest.approx(1 - row[-1] / max(len(true), len(claimed)))
    for k in (10, 25, 50):
        hit = set()
        for phase, start, end in claimed:
            ious = [
                (p == phase) * (min(e, end) - max(s, start)) / (max(e, end) - min(s, start))
                for p, s, e in true
            ]
            if max(ious) >= k / 100:
                hit.add(np.argmax(ious))
        assert result[f"f1_at_{k}"] == pytest.approx(2 * len(hit) / (len(true) + len(claimed)))


def test_changes_are_late_missed_or_false():
    truth = np.repeat([0, 1, 2, 3], 900)
    predicted = np.repeat([0, 2, 0, 1, 2], [100, 10, 796, 904, 1790])
    result = one(truth, predicted, fps=2.0)
    assert result["delay_s"] == 4  # the median of 3 s and 5 s
    assert result["missed_changes"] == pytest.approx(1 / 3)
    assert result["false_switches_per_hour"] == pytest.approx(2 / 0.5)


def test_unlabelled_samples_change_nothing():
    assert one([-1, 0, 0, -1, 1, 1], [3, 0, 2, 3, 1, 1]) == one([0, 0, 1, 1], [0, 2, 1, 1])


@pytest.mark.parametrize("fps", [1, 25])
@pytest.mark.parametrize("order", [CHOLEC80_PHASES, CHOLEC80_PHASES[::-1]])
def test_relaxed_forgives_a_late_switch_but_not_an_early_one(fps, order):
    ids = [order.index(name) for name in CHOLEC80_PHASES[:2]]
    for switch_s, accuracy in ((25, 55 / 60), (35, 1.0)):
        predicted = np.repeat(ids, [switch_s * fps, (60 - switch_s) * fps])
        result = one(np.repeat(ids, 30 * fps), predicted, order, protocol="cholec80-relaxed", fps=fps)
        assert result["accuracy"] == pytest.approx(accuracy)
        assert max(result["precision"], result["recall"]) <= 1


def test_relaxed_applies_the_tails_mask_to_the_head():
    predicted = np.repeat([0, 4, 0, 1], [5, 5, 15, 35])
    result = one(np.repeat([0, 1], 30), predicted, CHOLEC80_PHASES, protocol="cholec80-relaxed")
    assert result["accuracy"] == pytest.approx(55 / 60)


def test_cataracts_forgives_neighbouring_steps_on_idle_frames():
    phases = ["Idle", "a", "b", "c"]
    truth = [1, 1, 0, 0, 0, 2, 2]
    assert one(truth, [1, 1, 1, 0, 2, 2, 2], phases, protocol="cataracts2020")["f1"] == 1
    assert one(truth, [1, 0, 3, 0, 0, 2, 2], phases, protocol="cataracts2020")["f1"] == pytest.approx(5 / 6)


@pytest.mark.parametrize("protocol", ["cholec80-relaxed", "cataracts2020", "lenient"])
def test_a_protocol_that_does_not_fit_is_refused(protocol):
    with pytest.raises(UsageError, match="strict"):
        one([0], [0], protocol=protocol)


def test_predictions_of_another_length_are_refused():
    with pytest.raises(SurglakeError, match="2 predictions for 3 samples"):
        one([0, 0, 1], [0, 0])


def test_calibration_error_weighs_bins_by_their_size():
    confidences = {"v": np.array([0.9, 0.9, 0.9, 0.9, 0.3])}
    assert one([0] * 5, [0, 0, 0, 1, 0], confidences=confidences)["ece"] == pytest.approx(
        0.8 * 0.15 + 0.2 * 0.7
    )
    assert one([0], [0])["ece"] is None


def test_a_bootstrap_draw_equals_scoring_the_drawn_videos():
    truths, predictions = cohort(0)
    counts = [3, 0, 1, 0, 2, 0]
    drawn = {f"{video}-{i}": video for video, count in zip(truths, counts, strict=True) for i in range(count)}
    expected = score(
        *({k: side[v] for k, v in drawn.items()} for side in (truths, predictions)), PHASES
    ).summary
    result = score(truths, predictions, PHASES).resampled(np.array([counts]))
    for name, value in expected.items():
        assert value is None or result[name][0] == pytest.approx(value), name


def test_intervals_and_p_values_agree_with_scipy():
    good = [score(*cohort(seed, 12, 0.20), PHASES) for seed in range(2)]
    poor = [score(*cohort(5, 12, 0.24), PHASES)]
    ours, theirs = (np.mean([seed.tallies.accuracy for seed in seeds], 0) for seeds in (good, poor))
    expected = stats.bootstrap([ours], np.mean, method="percentile", rng=0).confidence_interval
    assert intervals(good)["accuracy"] == pytest.approx(tuple(expected), abs=2e-3)
    paired = compare(good, poor)["accuracy"]
    test = stats.permutation_test([ours - theirs], np.mean, permutation_type="samples")
    assert paired.p_value == pytest.approx(test.pvalue)
    assert paired.difference == pytest.approx((ours - theirs).mean())
    assert paired.wins == (ours > theirs).sum()
    assert seed_spread(good)["edit"] == pytest.approx(np.std([s.summary["edit"] for s in good], ddof=1))


def test_one_video_has_no_interval():
    assert intervals([score(*cohort(0, 1), PHASES)]) == {}


def test_mean_iou_is_pooled_and_skips_ignored_pixels():
    rng = np.random.default_rng(0)
    truth = rng.choice(np.array([0, 1, 2, 255], np.uint8), (3, 9, 9))
    predicted = rng.choice(np.array([0, 1, 2, 3, 255], np.uint8), (3, 9, 9))
    pooled = sum(mask_confusion(t, p, 5) for t, p in zip(truth, predicted, strict=True))
    expected = metrics.jaccard_score(
        truth[truth != 255], predicted[truth != 255], labels=range(4), average=None
    )
    assert class_iou(pooled)[:4] == pytest.approx(expected)
    result = mask_scores(pooled, [0, 1], [4])
    assert (result["miou"], result["miou_anatomy"]) == pytest.approx((expected.mean(), expected[:2].mean()))
    assert result["miou_instruments"] is None

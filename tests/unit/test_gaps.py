"""Samples that the recognizer does not see, and time that passes unseen."""

import shutil
from functools import partial

import numpy as np
import pytest
import torch

from surglake.inference.decoder import decode
from surglake.inference.encoding import Encoding
from surglake.inference.inputs import video_inputs
from surglake.inference.recognizer import Recognizer, RecognizerState
from surglake.lake import Lake
from surglake.timeline import UNLABELLED, Timeline
from surglake.training.calibration import fit_penalties
from surglake.training.data.retiming import with_gap
from surglake.training.plan import Request, make_plan
from surglake.training.runs import train
from surglake_schemas.errors import UsageError


@pytest.fixture(params=["phases", "graph"])
def case(request, phantom_lake):
    """A recognizer with a reluctant decoder, and a video's vectors."""
    bundle = phantom_lake.models.get(request.param)
    source = next(iter(video_inputs(phantom_lake, "phantom", bundle.manifest.inputs).values()))
    recognizer = Recognizer(bundle)
    recognizer.network.switch_costs.copy_(3 * (1 - torch.eye(len(bundle.manifest.phases))))
    return recognizer, source.load(bundle.manifest)


def interrupted(vectors, lead_in=20, middle=8, tail=5):
    """With rubbish before, halfway and after; and which samples are the video's own."""
    half = len(vectors) // 2
    seen = np.repeat([False, True, False, True, False], [lead_in, half, middle, len(vectors) - half, tail])
    padded = np.full((len(seen), vectors.shape[1]), 9, np.float32)
    padded[seen] = vectors
    return Encoding(padded), seen


def streamed(recognizer, encoding, times_s, seen):
    """Beside another stream, which sees what this one does not, and saved after every sample."""
    states, rows = [recognizer.start(), recognizer.start()], []
    for sample, time_s, flag in zip(encoding.samples(), times_s, seen, strict=True):
        both = Encoding.join([sample, sample])
        rows.append(recognizer.step(states, both, np.full(2, time_s), np.array([flag, not flag]))[:1])
        states[0] = RecognizerState.from_bytes(states[0].to_bytes())
    return Timeline.join(rows)


def test_a_lead_in_an_interruption_and_a_tail_change_no_other_answer(case):
    recognizer, vectors = case
    encoding, seen = interrupted(vectors)
    plain, timeline = recognizer.run([Encoding(vectors)]), recognizer.run([encoding], seen=seen)
    assert timeline[seen].names == plain.names and len(set(plain.names)) > 1
    np.testing.assert_array_equal(timeline.probabilities[seen], plain.probabilities)
    assert np.isnan(timeline.probabilities[~seen]).all() and np.isnan(timeline.confidence[~seen]).all()
    held = [None] * 20 + [plain.names[len(vectors) // 2 - 1]] * 8 + [plain.names[-1]] * 5
    assert timeline[~seen].names == held


def test_streams_and_long_videos_pass_over_the_same_samples(case, monkeypatch):
    recognizer, vectors = case
    encoding, seen = interrupted(vectors)
    whole = recognizer.run([encoding], seen=seen)
    monkeypatch.setattr("surglake.inference.recognizer._WHOLE_VIDEO_BYTES", 1)
    pieces = (encoding[at : at + 4] for at in range(0, len(encoding), 4))
    for other in (streamed(recognizer, encoding, whole.times_s, seen), recognizer.run(pieces, seen=seen)):
        assert other.names == whole.names
        np.testing.assert_allclose(other.probabilities, whole.probabilities, atol=1e-4)


def test_a_video_with_nothing_to_see_has_no_phase(case):
    recognizer, vectors = case
    timeline = recognizer.run([Encoding(vectors)], seen=np.zeros(len(vectors), bool))
    assert set(timeline.phase_ids) == {UNLABELLED} and not timeline.segments()


@pytest.fixture(
    scope="module", params=[{"input": "tools"}, {"judge_footage": False}], ids=["labelled", "spotted"]
)
def reader(request, spotting_lake, tmp_path_factory):
    """A recognizer that reads gaps, and a video's vectors."""
    lake = Lake(shutil.copytree(spotting_lake.root.path, tmp_path_factory.mktemp("gaps") / "lake"))
    settings = {"epochs": 1, "folds": 2, "min_steps": 4, "layers": 3, "learn_gaps": True, **request.param}
    parents = {} if "input" in settings else {"backbone": "spots"}
    bundle = train(lake, make_plan(lake, Request("tcn", "phantom", "gaps", "default", settings, parents)))
    source = next(iter(video_inputs(lake, "phantom", bundle.manifest.inputs).values()))
    return Recognizer(bundle), source.load(bundle.manifest)


def test_unseen_samples_and_a_jump_in_time_are_the_same_gap(reader, monkeypatch):
    recognizer, vectors = reader
    encoding, seen = interrupted(vectors, middle=round(130 * recognizer.manifest.sampling.fps))
    plain, whole = recognizer.run([Encoding(vectors)]), recognizer.run([encoding], seen=seen)
    changed = np.abs(whole.probabilities[seen] - plain.probabilities).max(axis=1) > 1e-6
    assert changed.tolist() == (np.arange(len(vectors)) >= len(vectors) // 2).tolist()

    times_s = whole.times_s[seen]
    others = [
        recognizer.run([Encoding(vectors)], times_s),
        streamed(recognizer, Encoding(vectors), times_s, seen[seen]),
        streamed(recognizer, encoding, whole.times_s, seen)[seen],
    ]
    monkeypatch.setattr("surglake.inference.recognizer._WHOLE_VIDEO_BYTES", 1)
    pieces = (encoding[at : at + 7] for at in range(0, len(encoding), 7))
    for other in (*others, recognizer.run(pieces, seen=seen)[seen]):
        assert other.names == whole[seen].names
        np.testing.assert_allclose(other.probabilities, whole.probabilities[seen], atol=1e-5)


def test_a_long_lead_in_a_pause_and_a_long_tail_are_no_gap(reader):
    recognizer, vectors = reader
    lengths = (round(seconds * recognizer.manifest.sampling.fps) for seconds in (600, 110, 600))
    encoding, seen = interrupted(vectors, *lengths)
    plain, timeline = recognizer.run([Encoding(vectors)]), recognizer.run([encoding], seen=seen)
    np.testing.assert_array_equal(timeline.probabilities[seen], plain.probabilities)


def test_other_models_take_no_notice_of_time(case):
    recognizer, vectors = case
    plain, slow = (
        recognizer.run([Encoding(vectors)], step * np.arange(len(vectors))) for step in (1.0, 300.0)
    )
    np.testing.assert_array_equal(slow.probabilities, plain.probabilities)


def test_training_meets_whole_videos_known_gaps_and_hidden_cuts():
    random, met = np.random.default_rng(0), set()
    for _ in range(50):
        kept, times_s = with_gap(np.zeros(4000), 2, random)
        missing_s, wait_s = (4000 - len(kept)) / 2, np.diff(times_s).max() - 0.5
        assert (missing_s == 0 or 120 <= missing_s <= 480) and wait_s in (0, missing_s)
        met.add((missing_s > 0, wait_s > 0))
        assert 2000 in with_gap(np.where(np.arange(4000) == 2000, 0, UNLABELLED), 2, random)[0]
    assert met == {(False, False), (True, False), (True, True)}


def test_a_bounded_decoder_that_missed_a_phase_catches_up_within_a_minute():
    """Bursts of a wrong phase in the fitting videos reward the highest penalties."""
    truth = np.repeat(range(4), [50, 900, 50, 900])
    bursts = np.where((np.arange(len(truth)) % 300 // 25 == 6) & (truth == 1), 3, truth)
    one_nat = np.eye(4, dtype=np.float32)
    fit = partial(fit_penalties, [3 * one_nat[bursts]] * 8, [truth] * 8, list("abcd"), 1, offline=False)
    skipping = one_nat[[1] * 10 + [3] * 300]
    free, bounded = (decode(skipping, each, offline=False)[0] for each in (fit(), fit(highest_cost=60)))
    assert (bounded[9], bounded[70], free[70]) == (1, 3, 1)


def test_an_offline_model_cannot_learn_gaps(phantom_lake):
    request = Request("tcn", "phantom", "gaps", overrides={"learn_gaps": True, "offline": True})
    with pytest.raises(UsageError, match="online models only"):
        make_plan(phantom_lake, request)

"""Samples that the recognizer does not see, and time that passes unseen."""

import shutil

import numpy as np
import pytest
import torch

from surglake import load_model
from surglake.inference.decoder import decode
from surglake.inference.encoding import Encoding
from surglake.inference.inputs import video_inputs
from surglake.inference.recognizer import Recognizer, RecognizerState
from surglake.kinds.networks import build_network
from surglake.lake import Lake
from surglake.models.protocols import stack_states
from surglake.models.temporal.gaps import Gaps, has_met_gap
from surglake.timeline import UNLABELLED
from surglake.training.calibration import fit_penalties
from surglake.training.data.retiming import with_gap
from surglake.training.plan import Request, make_plan
from surglake.training.runs import train
from tests.interruptions import interrupted, streamed
from tests.served import copy_of, jpegs_of


@pytest.fixture(params=["phases", "graph"])
def case(request, phantom_lake):
    """A recognizer with a reluctant decoder, and a video's vectors."""
    bundle = phantom_lake.models.get(request.param)
    source = next(iter(video_inputs(phantom_lake, "phantom", bundle.manifest.inputs).values()))
    recognizer = Recognizer(bundle)
    recognizer.network.switch_costs.copy_(3 * (1 - torch.eye(len(bundle.manifest.phases))))
    return recognizer, source.load(bundle.manifest)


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
def default_model(request, spotting_lake, tmp_path_factory):
    lake = Lake(shutil.copytree(spotting_lake.root.path, tmp_path_factory.mktemp("gaps") / "lake"))
    settings = {"epochs": 4, "folds": 2, "min_steps": 6, "layers": 3, **request.param}
    parents = {} if "input" in settings else {"backbone": "spots"}
    bundle = train(lake, make_plan(lake, Request("tcn", "phantom", "gaps", "default", settings, parents)))
    source = next(iter(video_inputs(lake, "phantom", bundle.manifest.inputs).values()))
    return bundle, source.load(bundle.manifest)


@pytest.fixture
def reader(default_model):
    """A recognizer that reads gaps, and a video's vectors."""
    return Recognizer(default_model[0]), default_model[1]


def test_unseen_samples_and_a_jump_in_time_are_the_same_gap(reader, monkeypatch):
    recognizer, vectors = reader
    encoding, seen = interrupted(vectors, middle=round(190 * recognizer.manifest.sampling.fps))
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
    lengths = (round(seconds * recognizer.manifest.sampling.fps) for seconds in (600, 170, 600))
    encoding, seen = interrupted(vectors, *lengths)
    plain, timeline = recognizer.run([Encoding(vectors)]), recognizer.run([encoding], seen=seen)
    np.testing.assert_array_equal(timeline.probabilities[seen], plain.probabilities)


def test_other_models_take_no_notice_of_time(case):
    recognizer, vectors = case
    plain, slow = (
        recognizer.run([Encoding(vectors)], step * np.arange(len(vectors))) for step in (1.0, 300.0)
    )
    np.testing.assert_array_equal(slow.probabilities, plain.probabilities)


def test_training_meets_whole_videos_and_known_gaps():
    random, met = np.random.default_rng(0), set()
    for _ in range(50):
        kept, times_s = with_gap(np.zeros(4000), 2, random)
        missing_s, wait_s = (4000 - len(kept)) / 2, np.diff(times_s).max() - 0.5
        assert (missing_s == 0 or 180 <= missing_s <= 480) and wait_s == missing_s
        met.add(missing_s > 0)
        assert 2000 in with_gap(np.where(np.arange(4000) == 2000, 0, UNLABELLED), 2, random)[0]
    assert met == {False, True}


def test_a_decoder_that_will_not_skip_a_phase_does_so_after_a_gap(reader):
    recognizer, vectors = reader
    recognizer.network.temperature.fill_(0.01)
    recognizer.network.switch_costs.fill_(1e9).fill_diagonal_(0)
    half, steps_s = len(vectors) // 2, np.arange(len(vectors)) / recognizer.manifest.sampling.fps
    times_s = steps_s + 300 * (np.arange(len(vectors)) >= half)
    stuck, eased = (recognizer.run([Encoding(vectors)], each) for each in (steps_s, times_s))
    assert len({*stuck.names, *eased.names[:half]}) == 1 < len(set(eased.names))
    assert streamed(recognizer, Encoding(vectors), times_s, np.ones(len(vectors), bool)).names == eased.names


def test_of_decoders_that_are_as_good_the_steadiest_is_kept():
    """A penalty that ends this flicker also delays each true change, and the two nearly cancel."""
    truth = np.repeat(range(4), [40, 900, 40, 900])
    flickering = [np.where((np.arange(len(truth)) == 500) & (n == 0), 2, truth) for n in range(20)]
    logits = [3 * np.eye(4, dtype=np.float32)[ids] for ids in flickering]
    penalties = fit_penalties(logits, [truth] * 20, list("abcd"), 1, offline=False)
    assert (decode(logits[0], penalties, offline=False)[0, 100:900] == 1).all()


def test_an_offline_model_reads_no_gaps(phantom_lake):
    plan = make_plan(phantom_lake, Request("tcn", "phantom", "gaps", overrides={"offline": True}))
    assert plan.settings.learn_gaps and not isinstance(build_network(plan.manifest).context, Gaps)


def test_a_jump_in_a_streams_timestamps_is_a_gap(spotting_lake, phantom_folder, tmp_path):
    lake, settings = copy_of(spotting_lake, tmp_path), {"epochs": 1, "folds": 2, "min_steps": 1, "layers": 2}
    train(
        lake, make_plan(lake, Request("tcn", "phantom", "live", "default", settings, {"backbone": "spots"}))
    )
    stream, met = load_model("live", lake).stream(), []
    for jpeg, time_s in zip(
        jpegs_of(phantom_folder / "videos/eye01.mp4"), [0, 1, 2, 60, 61, 300], strict=False
    ):
        stream.push(jpeg, time_s)
        met.append(
            has_met_gap(stack_states([RecognizerState.from_bytes(stream.state.memory).tensors])).item()
        )
    assert met == [False] * 5 + [True]

import itertools
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

from surglake.evaluation import score
from surglake.inference.decoder import Penalties, decode
from surglake.inference.inputs import video_inputs
from surglake.inference.recognizer import Recognizer, RecognizerState
from surglake.models.protocols import stack_states
from surglake.models.temporal.context import RunningCentre, SignalHistory, SpottedTools
from surglake.models.temporal.ensemble import Ensemble
from surglake.models.temporal.tcn import Tcn
from surglake.training.calibration import fit_penalties, fit_temperature
from surglake.training.data.retiming import retimed
from surglake.training.plan import Request, make_plan
from surglake.training.tasks.temporal import TemporalTask
from surglake.training.tasks.temporal_plan import assign_folds
from surglake.training.worker_group import WorkerGroup

seeds = st.integers(0, 10_000)


def penalties(switches, penalty=0.0):
    return Penalties(switches[None], np.full((1, len(switches)), penalty))


@pytest.mark.parametrize("context", [SignalHistory, RunningCentre, partial(SpottedTools, tool_count=2)])
@torch.no_grad()
def test_a_ensemble_is_causal_and_steps_as_it_runs(context):
    torch.manual_seed(0)
    front = context(4, offline=False)
    ensemble = Ensemble(front, [Tcn(front.out_width, 3, 1, 4, 8) for _ in range(3)], 3).eval()
    x = (torch.rand(2, 200, 4) < 0.1).float() - 0.5 * isinstance(front, SpottedTools)
    state, stepped = stack_states([ensemble.initial_state() for _ in x]), torch.empty(2, 200, 3)
    for time in range(200):
        stepped[:, time], state = ensemble.step(x[:, time], state)
    torch.testing.assert_close(stepped, torch.cat([ensemble(video) for video in x]), atol=1e-5, rtol=0)
    assert torch.equal(ensemble(torch.cat([x[0, :90], x[1, 90:]]))[:, :90], ensemble(x[0])[:, :90])


def test_a_restored_state_continues_with_the_same_decisions(phantom_lake):
    bundle = phantom_lake.models.get("phases")
    source = next(iter(video_inputs(phantom_lake, "phantom", bundle.manifest.inputs).values()))
    recognizer, inputs = Recognizer(bundle), source.encoding(bundle)
    recognizer.network.switch_costs.copy_(6 * (1 - torch.eye(len(bundle.manifest.phases))))
    recognizer.network.return_tolls.fill_(3)
    state, stepped = recognizer.start(), []
    for sample in inputs.samples():
        stepped.append(recognizer.step([state], sample, np.zeros(1)).phase_ids[0])
        state = RecognizerState.from_bytes(state.to_bytes())
    timeline = recognizer.run([inputs])
    assert stepped == timeline.phase_ids.tolist() != timeline.probabilities.argmax(axis=1).tolist()


def test_the_decoder_ignores_a_flicker_and_follows_a_change():
    logits = np.eye(2, dtype=np.float32)[[0] * 5 + [1] * 2 + [0] * 5 + [1] * 6]
    assert decode(logits, penalties(2.5 * (1 - np.eye(2))), offline=False)[0].tolist() == [0] * 14 + [1] * 4
    assert decode(logits, penalties(2.5 * (1 - np.eye(2))), offline=True)[0].tolist() == [0] * 12 + [1] * 6


def test_return_penalties_end_a_to_and_fro_but_never_lock_a_phase_in():
    logits = np.eye(2, dtype=np.float32)[([0] * 5 + [1] * 5) * 50 + [0] * 20 + [1] * 20]
    free, penalised = (decode(logits, penalties(1 - np.eye(2), penalty), False)[0] for penalty in (0, 2))
    assert np.count_nonzero(np.diff(free[:500])) == 99 and np.count_nonzero(np.diff(penalised[:500])) == 3
    assert (penalised[519], penalised[-1]) == (0, 1)


def test_a_video_too_long_to_hold_gets_the_same_answer(phantom_lake, monkeypatch):
    for model in ("phases", "graph"):
        bundle = phantom_lake.models.get(model)
        source = next(iter(video_inputs(phantom_lake, "phantom", bundle.manifest.inputs).values()))
        recognizer, inputs = Recognizer(bundle), source.encoding(bundle)
        whole = recognizer.run([inputs])
        monkeypatch.setattr("surglake.inference.recognizer._WHOLE_VIDEO_BYTES", 1)
        monkeypatch.setattr(recognizer.network, "forward", None)
        stepped = recognizer.run(inputs[at : at + 9] for at in range(0, len(inputs), 9))
        np.testing.assert_allclose(stepped.probabilities, whole.probabilities, atol=1e-4)
        assert stepped.names == whole.names


@given(seeds)
def test_offline_decoding_finds_the_best_path(seed):
    random = np.random.default_rng(seed)
    logits, costs = random.normal(size=(6, 3)), random.uniform(0, 2, (3, 3)) * (1 - np.eye(3))
    best = max(
        itertools.product(range(3), repeat=6),
        key=lambda path: logits[range(6), path].sum() - costs[path[:-1], path[1:]].sum(),
    )
    assert tuple(decode(logits, penalties(costs), offline=True)[0]) == best


def test_the_temperature_undoes_overconfidence():
    random = np.random.default_rng(0)
    logits = 2 * random.normal(size=(5000, 4))
    truth = np.array([random.choice(4, p=row) for row in softmax(logits, axis=1)])
    assert fit_temperature([3 * logits], [truth]) == pytest.approx(3, rel=0.07)


def test_a_fitted_decoder_steadies_noisy_output():
    random, truth, phases = np.random.default_rng(0), np.repeat(range(4), 150), list("abcd")
    *fitting, unseen = (2 * np.eye(4)[truth] + random.normal(size=(600, 4)) for _ in range(9))
    costs = fit_penalties(fitting, [truth] * 8, phases, 1, offline=False)
    steady = score({"v": truth}, {"v": decode(unseen, costs, False)[0]}, phases).summary
    assert steady["edit"] == 1 and steady["accuracy"] > 0.95 > (unseen.argmax(axis=1) == truth).mean()


def test_the_decoder_of_few_videos_does_not_follow_their_noise():
    random, truths = np.random.default_rng(0), [np.repeat(range(3), 50)] * 4
    first, second = (
        fit_penalties(scale * random.normal(size=(4, 150, 3)), truths, list("abc"), 1, False).switches[0]
        for scale in (1, 9)
    )
    assert np.array_equal(first, second) and first[0, 1] < 1 < first[1, 0]


@given(seeds)
def test_retiming_keeps_the_order_of_phases(seed):
    targets = [np.repeat([0, 1, -1, 2, 3], 20), np.repeat([3, 0, 2], 35), np.array([1])]
    videos, positions = retimed(targets, np.random.default_rng(seed))
    phases = [targets[video][position] for video, position in zip(videos, positions, strict=True)]
    assert phases and phases == sorted(phases, key=[0, 1, -1, 2, 3].index)


def test_no_fold_learns_from_a_patient_it_is_tested_on(phantom_lake):
    plan = make_plan(phantom_lake, Request("tcn", "phantom", "folds", overrides={"folds": 2}))
    manifest, sources = plan.make_task.args
    sources = [replace(s, video=replace(s.video, patient=f"p{n // 2}")) for n, s in enumerate(sources)]
    manifest = manifest.model_copy(update={"held_out": assign_folds([s.video for s in sources], 2, 0)})
    task = TemporalTask(manifest, sources, WorkerGroup(torch.device("cpu")))
    patients = [video.source.video.patient for video in task.videos]
    assert sorted(video for video, *_ in task.tests) == list(range(len(sources)))
    for video, member, _ in task.tests:
        assert patients[video] not in {patients[other] for other in task.fold_videos[member]}


def test_a_few_easy_videos_do_not_raise_confidence():
    truth = np.repeat(range(3), 20)
    assert fit_temperature([np.eye(3)[truth]] * 4, [truth] * 4) == pytest.approx(1, abs=0.02)
    assert fit_temperature([np.eye(3)[truth]] * 4, [truth] * 4, True) == pytest.approx(0.78, abs=0.02)

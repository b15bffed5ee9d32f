"""The filter of phase order, against brute force and scikit-learn, and as part of the default recipe."""

import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from surglake.extraction.features import extract_features
from surglake.inference.inputs import video_inputs
from surglake.inference.recognizer import Recognizer, RecognizerState
from surglake.models.protocols import stack_states
from surglake.models.temporal.order_filter import OrderFilter
from surglake.training.order_filter import fit_order_filter
from surglake.training.plan import Request, make_plan
from surglake.training.runs import train
from surglake.training.worker_group import WorkerGroup
from tests.pretend_cuda import CUDA, pretend_cuda
from tests.served import copy_of

QUICK = {"epochs": 2, "min_steps": 4, "folds": 2}


def surgeries(seed, count=3, length=5, phases=(0, 1, 2), spread=1.0):
    random = np.random.default_rng(seed)
    ids, means = np.repeat(phases, length), random.normal(size=(3, 4)) * spread
    return [((means[ids] + random.normal(size=(len(ids), 4))).astype("f4"), ids) for _ in range(count)]


def fitted(videos):
    fit_order_filter(model := OrderFilter(4, 3), videos)
    return model


@given(st.integers(0, 1000), st.integers(1, 6))
def test_its_belief_is_the_sum_over_all_paths(seed, length):
    model, x = fitted(surgeries(seed)), torch.randn(length, 4, generator=torch.manual_seed(seed))
    likelihoods, changes = (x @ model.weight + model.bias).double().exp().numpy(), model.transitions.numpy()
    chances = np.zeros(3)
    for path in itertools.product(range(3), repeat=length + 1):
        steps = changes[path[:-1], path[1:]] * likelihoods[range(length), path[1:]]
        chances[path[-1]] += model.first[path[0]].item() * steps.prod()
    np.testing.assert_allclose(model(x)[-1].exp(), chances / chances.sum() + 1e-3, atol=1e-5)


@pytest.mark.parametrize("scale", [1, 1000])
def test_it_steps_as_it_runs_however_long_and_strange_the_video(scale):
    model, x = fitted(surgeries(0)), scale * torch.randn(3000, 4, generator=torch.manual_seed(0))
    state, stepped = stack_states([model.initial_state()]), []
    for sample in x:
        belief, state = model.step(sample[None], state)
        stepped.append(belief)
    torch.testing.assert_close(torch.cat(stepped), model(x), atol=1e-4, rtol=0)


def test_its_evidence_is_scikit_learns_discriminant():
    videos = surgeries(1)
    x, ids = map(np.concatenate, zip(*videos, strict=True))
    model, theirs = fitted(videos), LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.6).fit(x, ids)
    found = (torch.from_numpy(x) @ model.weight + model.bias).softmax(dim=1)
    np.testing.assert_allclose(found, theirs.predict_proba(x), atol=1e-4)


def test_it_follows_a_late_start_and_never_believes_in_a_phase_that_no_label_shows():
    *videos, (x, ids) = surgeries(2, length=200, phases=(0, 2), spread=3)
    beliefs = fitted(videos)(torch.from_numpy(x[200:])).exp()
    assert (beliefs[10:].argmax(dim=1).numpy() == ids[210:]).all() and beliefs[:, 1].max() < 0.0011


@pytest.fixture(scope="module")
def lake(phantom_lake, tmp_path_factory):
    lake = copy_of(phantom_lake, tmp_path_factory.mktemp("filtered"))
    settings = {"frozen": True, "epochs": 1}
    request = Request("backbone", "phantom", "frozen", "tiny", settings, start_from="phases-backbone")
    extract_features(lake, "phantom", train(lake, make_plan(lake, request)))
    return lake


def plan(lake, backbone="frozen", start_from=None, **settings):
    parents = {"backbone": backbone}
    request = Request("tcn", "phantom", "new", "default", QUICK | settings, parents, start_from=start_from)
    return make_plan(lake, request)


def test_only_an_online_model_on_frozen_features_has_filters(lake):
    assert plan(lake).manifest.network["order_filters"]
    for other in (plan(lake, "phases-backbone"), plan(lake, offline=True), plan(lake, order_prior=False)):
        assert "order_filters" not in other.manifest.network


@pytest.mark.parametrize("few_videos", [8, 2])
def test_filters_are_fitted_on_a_card_and_outvote_a_network_that_knows_nothing(lake, few_videos, monkeypatch):
    monkeypatch.setattr("surglake.training.tasks.temporal._FEW_VIDEOS", few_videos)
    with pretend_cuda(), torch.no_grad():
        task = plan(lake, layers=2).make_task(WorkerGroup(CUDA))
        task.model.eval()
        untrained = task.scores(task.validate())["accuracy"]
        task.calibrate()
        assert task.scores(task.validate())["accuracy"] > untrained + 0.1


def test_a_model_with_filters_streams_as_it_predicts_and_can_start_from_one_without(lake):
    start = train(lake, plan(lake, order_prior=False))
    bundle = train(lake, plan(lake, start_from=start.id, order_prior=True))
    source = video_inputs(lake, "phantom", bundle.manifest.inputs)["eye05"]
    recognizer, inputs, times_s = Recognizer(bundle), source.encoding(bundle), source.grid()[1]
    state, stepped = recognizer.start(), []
    for sample, time_s in zip(inputs.samples(), times_s, strict=True):
        stepped.append(recognizer.step([state], sample, np.array([time_s])).probabilities[0])
        state = RecognizerState.from_bytes(state.to_bytes())
    whole = recognizer.run([inputs], times_s).probabilities
    np.testing.assert_allclose(stepped, whole, atol=1e-4)
    recognizer.network.filter_share.zero_()
    assert np.nanmax(abs(recognizer.run([inputs], times_s).probabilities - whole)) > 0.1

"""The default GCN: windows in seconds, each class's history, and folds."""

import shutil

import numpy as np
import pytest
import torch

from surglake.graphs.descriptor import describe
from surglake.inference import importance
from surglake.inference.explaining import explain_state, explain_stored
from surglake.inference.inputs import video_inputs
from surglake.inference.recognizer import Recognizer
from surglake.kinds.conformance import check_kind
from surglake.kinds.gcn import KIND, build
from surglake.kinds.record import Situation
from surglake.lake import Lake
from surglake.models.temporal.gcn_geometric import GeometricGcn
from surglake.training.plan import Request, make_plan
from surglake.training.worker_group import WorkerGroup
from surglake_schemas.errors import UsageError
from tests.graph_chain import train
from tests.graph_references import random_graphs


def default(**overrides):
    return KIND.choose_settings("default", Situation(overrides))


@pytest.mark.parametrize("fps", [0.2, 1, 5])
def test_a_window_lasts_as_long_at_any_rate(fps):
    assert [(steps - 1) * dilation / fps for steps, dilation in default().windows(fps)] == [10, 30, 90]
    assert all(steps <= default().window for steps, _ in default().windows(fps))


def test_a_window_may_be_given_in_seconds_or_in_samples():
    assert default(window_s="20").windows(0.2) == [(5, 1)]
    assert default(window_s=20, window=3).windows(1) == [(3, 10)]
    assert default(dilation=5).windows(0.2) == [(30, 5)]
    assert default(window="1").windows(1) == [(1, 3)] and not default(window="1").history
    with pytest.raises(UsageError, match="architecture=residual"):
        KIND.choose_settings("dsg", Situation({"history": True}))


@pytest.mark.parametrize("off", ["position", "size", "time", "history"])
def test_each_ablation_is_causal_and_streams(off):
    check_kind("gcn", preset="default", samples=14, window_s=4, **{off: False})


def test_a_class_that_has_left_the_window_keeps_its_last_sighting():
    graphs = random_graphs(0, 40, 12)
    network = build(default(window=2, dilation=2, time=False), 12, 0, 3, 0.5)
    [(windows, _)] = network.windows_of(torch.from_numpy(describe(graphs, 12)))
    assert windows.ages.max() > 2
    for end in range(40):
        seen = [(c, end - t) for t in range(end + 1) for c in graphs[t].class_ids.tolist()]
        expected = {(c, age) for c, age in seen if age in (0, 2)}
        expected |= {(c, age) for c, age in dict(seen).items() if c not in dict(expected)}
        mine = windows.window_ids == end
        found = list(zip(windows.class_ids[mine].tolist(), windows.ages[mine].tolist(), strict=True))
        assert sorted(found) == sorted(expected)
        totals_s = [2 * [other for other, _ in seen].count(c) for c, _ in found]
        np.testing.assert_allclose((3 * windows.features[mine, -1]).expm1(), totals_s, rtol=1e-4)


def test_the_explainers_network_gives_the_same_answers():
    torch.manual_seed(0)
    network = build(default(window_s=3), 9, 2, 4, 1).eval()
    [(windows, count)] = network.windows_of(torch.from_numpy(describe(random_graphs(1, 30, 9, 2), 9, 2)))
    theirs = GeometricGcn(network.gcn)(*windows[:3], count, windows.pools)
    torch.testing.assert_close(network.classify(windows, count), theirs, atol=1e-5, rtol=0)


@pytest.fixture
def task(phantom_lake):
    settings = {"folds": 2, "pace": 1, "late_start": 0.5}
    plan = make_plan(phantom_lake, Request("gcn", "phantom", "new", "default", settings))
    return plan.make_task(WorkerGroup(torch.device("cpu")))


def test_a_member_learns_nothing_from_its_own_fold(task):
    batch = next(task.batches(np.random.default_rng(0)))
    assert set(batch.held_out_by.tolist()) == {0, 1}
    task.loss(batch._replace(held_out_by=torch.ones_like(batch.held_out_by)))[0].backward()
    assert [any(p.grad.any() for p in member.parameters()) for member in task.model.members] == [True, False]


def test_a_late_start_has_the_history_of_a_stream_that_began_then(task):
    network = task.network
    for first, end in ((0, 9), (20, 20), (20, 45)):
        ends, firsts = torch.tensor([end]), torch.tensor([first])
        history = task._history(ends, firsts, torch.ones(1))
        taught = network.builder.build(task.descriptors, network.builder.rows(ends, firsts), history)
        [(met, _)] = network.windows_of(task.descriptors[first : end + 1], end - first)
        torch.testing.assert_close(taught, met)


def test_the_window_with_the_least_held_out_loss_is_kept(task):
    counts = torch.tensor([[[9.0, 8, 7], [10, 10, 10], [3, 2, 1]]])
    assert task.scores(counts) == {"accuracy": pytest.approx(0.7)}
    assert [member.builder.span for member in task.model.members] == [91, 91]


def test_a_stream_answers_and_explains_as_a_whole_video_does(phantom_lake, tmp_path, monkeypatch):
    lake = Lake(shutil.copytree(str(phantom_lake.root), tmp_path / "lake"))
    model = train(lake, "gcn", "new", "default", folds=2, epochs=2, window_s=[2, 4])
    video = lake.videos("phantom", "test")[0].video_id
    encoding = video_inputs(lake, "phantom", model.manifest.inputs)[video].encoding(model)[:40]
    recognizer = Recognizer(model)
    whole, state = recognizer.run([encoding]), recognizer.start()
    assert len(recognizer.network.members) == 2 and recognizer.network.switch_costs.any()
    steps = [recognizer.step([state], sample, np.array([t])) for t, sample in enumerate(encoding.samples())]
    assert [step.phase_ids[0] for step in steps] == whole.phase_ids.tolist()
    np.testing.assert_allclose([step.probabilities[0] for step in steps], whole.probabilities, atol=1e-5)

    monkeypatch.setitem(importance._SEARCH, "epochs", 3)
    stored = explain_stored(lake, model, "phantom", video, 39, whole.names[-1])
    assert stored == explain_state(model, state, 39, whole.names[-1])
    assert stored.confidence == pytest.approx(whole.confidence[-1], abs=1e-5)
    assert max(node.seconds_ago for node in stored.nodes if node.class_name == "Knife") > 20

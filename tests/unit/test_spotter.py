import shutil

import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score

from surglake.inference.encoding import Encoding
from surglake.inference.phase_model import PhaseModel
from surglake.inference.spotting import _patch_shares, guess_tools
from surglake.lake import Lake
from surglake.lake.samples import matrix
from surglake.models.backbones import Backbone
from surglake.models.encoders import create_encoder
from surglake.models.spotter import Spotter
from surglake.status import lake_status
from surglake.timeline import tool_presence
from surglake.training.plan import Request, make_plan, settings_for
from surglake.training.tasks.spotter import _sample
from surglake.training.worker_group import WorkerGroup
from surglake_schemas.errors import UsageError
from surglake_schemas.tables import FEATURES, PREDICTIONS
from tests.spotting_lake import SMALL


@pytest.mark.parametrize(
    ("has_gpu", "videos_with_tools", "overrides", "spots", "is_frozen"),
    [
        (False, 0, {}, False, True),
        (False, 500, {}, True, True),
        (True, 5, {}, True, True),
        (True, 500, {}, False, False),
        (True, 500, {"spot_tools": "true"}, True, True),
        (False, 5, {"spot_tools": "false"}, False, True),
        (False, 5, {"epochs": 3}, False, False),
        (False, 5, {"architecture": "alexnet"}, False, True),
    ],
)
def test_the_default_follows_the_hardware_and_the_labels(
    has_gpu, videos_with_tools, overrides, spots, is_frozen
):
    settings = settings_for(
        Request("backbone", "d", "n", overrides=overrides, has_gpu=has_gpu), videos_with_tools
    )
    assert (settings.spot_tools, settings.frozen) == (spots, is_frozen)


def test_a_spotter_on_a_trunk_that_learns_is_refused():
    with pytest.raises(UsageError, match="needs frozen"):
        settings_for(Request("backbone", "d", "n", "tecno", {"spot_tools": True}))


@pytest.mark.parametrize(
    "architecture", ["test_vit", "test_resnet", "mobilenetv3_small_050", "swin_tiny_patch4_window7_224"]
)
@torch.no_grad()
def test_tool_logits_come_before_the_usual_features(architecture):
    backbone, pixels = (
        Backbone(create_encoder(architecture, 64), 0, 3, spot_tools=True).eval(),
        255 * torch.rand(2, 3, 64, 64),
    )
    with_tools, backbone.spotter = backbone(pixels), None
    torch.testing.assert_close(with_tools[:, 3:], backbone(pixels))


def test_the_sample_keeps_a_rare_tool_and_its_weights_undo_that():
    tools = np.zeros((100_000, 2), np.float32)
    tools[:50_000, 0], tools[:100, 1], tools[-10_000:] = 1, 1, -1
    chances, weights = _sample(tools, 2000)
    assert chances.sum() == pytest.approx(2000) and chances[0] == 1 and not chances[-10_000:].any()
    assert (chances * weights)[[0, 200, 60_000]] == pytest.approx(np.array([900, 1.8, 1]) ** 0.5, rel=1e-4)


@pytest.fixture
def lake(spotting_lake, tmp_path):
    return Lake(shutil.copytree(spotting_lake.root.path, tmp_path / "lake"))


def test_spotted_tools_reach_a_stream_and_survive_a_phase_correction(lake):
    backbone = lake.models.get("spots")
    video, tools = lake.videos("phantom", "train")[0].video_id, backbone.manifest.tools
    rows, labels = (
        lake.current(FEATURES, "phantom", backbone.id)[video].read(),
        lake.labels.read("phantom")[video],
    )
    present = tool_presence(labels, rows["time_s"].to_numpy(), tools)
    assert roc_auc_score(present.ravel(), matrix(rows["vector"])[:, : len(tools)].ravel()) > 0.9

    model = PhaseModel(lake.models.get("on-spots"))
    jpegs, stream = lake.frames("phantom")[video].read(["jpeg"])["jpeg"].to_pylist(), model.stream()
    live = [stream.push(jpeg, time_s).confidence for time_s, jpeg in enumerate(jpegs)]
    np.testing.assert_allclose(
        live, model.recognizer.run([Encoding(matrix(rows["vector"]))]).confidence, atol=0.05
    )

    lake.labels.correct("phantom", video, labels.phases[1:], "someone", 1)
    assert {m.model for m in lake_status(lake).models if m.stale} >= {"on-spots@1"}
    assert not next(m.stale for m in lake_status(lake).models if m.model == "spots@1")


def test_a_shift_of_scene_moves_all_patches_of_a_frame_alike(lake, monkeypatch):
    settings = {**SMALL, "spot_tools": True, "size_px": 64, "scene_shift": 0.5}
    task = make_plan(lake, Request("backbone", "phantom", "new", overrides=settings)).make_task(
        WorkerGroup(torch.device("cpu"))
    )
    shown, learning = [], task.model.spotter.float().learning
    monkeypatch.setattr(
        task.model.spotter, "learning", lambda x: shown.append(x.float()) or learning(shown[0])
    )
    task.patches = [each.float() for each in task.patches]
    task.loss(batch := next(task.batches(np.random.default_rng(0))))
    for row, (to, away), patches in zip(batch.rows, batch.scenes, shown[0], strict=True):
        torch.testing.assert_close(
            patches, task.patches[row] + 0.5 * (task.patches[to] - task.patches[away]).mean(dim=0)
        )


def test_learning_from_the_best_patches_alone_gives_the_same_gradients():
    torch.manual_seed(0)
    spotter, patches, weights = Spotter(16, 3), torch.randn(5, 20, 16), torch.randn(4, 5, 3)
    usual, short = (
        torch.autograd.grad((logits(patches) * weights).sum(), list(spotter.parameters()))
        for logits in (spotter, spotter.learning)
    )
    torch.testing.assert_close(short, usual)
    with torch.autocast("cpu", torch.bfloat16):
        spotter.learning(patches).sum().backward()
    assert all(parameter.grad is not None for parameter in spotter.parameters())


def test_the_located_patches_alone_give_a_tools_score():
    torch.manual_seed(0)
    spotter, patches = Spotter(16, 3), torch.randn(20, 16)
    logits, best = spotter.locate(patches)
    torch.testing.assert_close(logits, spotter(patches[None]).amax(dim=0)[0])
    torch.testing.assert_close(logits, spotter(patches[best]).amax(dim=0).diagonal())
    assert _patch_shares(torch.tensor([6]), 4, (100, 0, 300, 100), (400, 100)).tolist() == [
        [0.5, 0.25, 0.625, 0.5]
    ]


def test_a_guess_is_what_the_lake_stores(spotting_lake):
    video = spotting_lake.videos("phantom")[0].video_id
    guess = guess_tools(spotting_lake, "phantom", video, 20)
    [stored] = spotting_lake.current(PREDICTIONS, "phantom", "on-spots@1")[video].take("tools", [20])
    assert guess.scores == pytest.approx(dict(stored), abs=0.02)
    assert all(
        len(found) == 2 and 0 <= np.min(found) < np.max(found) <= 1 for found in guess.patches.values()
    )

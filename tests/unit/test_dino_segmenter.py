"""The segmenter on a frozen trunk, and fused models that share that trunk with their backbone."""

import shutil
import tempfile
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import safetensors.torch
import torch
from timm.models import VisionTransformer

from surglake.extraction.features import extract_features
from surglake.extraction.shared_pass import extract_masks_and_features
from surglake.inference.encoding import Encoding, from_graphs, model_input
from surglake.inference.features import FeatureExtractor
from surglake.inference.phase_model import PhaseModel
from surglake.inference.segmenter import Segmenter
from surglake.inference.shared_trunk import share_trunk
from surglake.inference.stream_state import Encode
from surglake.kinds.backbone import DEFAULT_TRUNK
from surglake.lake import Lake
from surglake.masks import decode_mask
from surglake.models.encoders import create_encoder
from surglake.phantom import ANATOMY, write_phantom
from surglake.training import runs
from surglake.training.plan import Request, make_plan, settings_for
from surglake.training.worker_group import WorkerGroup
from surglake_jobs.fit import Recipe, fit
from surglake_schemas.manifest import Quantized
from surglake_schemas.records import Interval
from surglake_schemas.tables import DATASETS, FEATURES, MASKS
from surglake_serving.catalog import stages_of
from surglake_serving.stages.live import Graphs, Segmentation
from tests.graph_chain import load, train
from tests.pretend_cuda import pretend_cuda
from tests.served import jpegs_of
from tests.unit.test_segmenters import held_out_iou

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A phantom, and the weights of a small trunk in place of downloaded ones."""
    folder = tmp_path_factory.mktemp("dino")
    write_phantom(folder / "phantom", 4, 16, size=(80, 64), fps=1)
    torch.manual_seed(0)
    safetensors.torch.save_file(create_encoder("test_vit", 160).state_dict(), folder / "model.safetensors")
    return folder


@pytest.fixture(scope="module")
def fitted(folder):
    """The lake, its fused model with a tool spotter, and how many frames `fit` sent through a trunk."""
    lake = load(Lake(folder / "lake"), folder / "phantom")
    labels, dataset = lake.labels.read("phantom"), lake.dataset()
    spans = [Interval(0, 60, "")]
    lake.labels.ingest(
        "phantom", {v: replace(x, tools=x.phases, tool_spans=spans) for v, x in labels.items()}
    )
    lake.rows.replace(DATASETS, [vars(replace(dataset, tools=dataset.phases))])
    trunk = {"weights": str(folder), "size_px": 96}
    overrides = {
        "backbone": {**trunk, "architecture": "test_vit", "epochs": 1, "spot_tools": True},
        "segmenter": {**trunk, "architecture": "dino", "encoder": "test_vit", "epochs": 2, "width": 32},
        "tcn": {"epochs": 1, "folds": 1, "min_steps": 1, "layers": 2},
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("surglake_jobs.train.on_ray", lambda run, _: run.work())
        patch.setattr("surglake_jobs.fit.save_report", lambda *_: None)
        recipe = Recipe("both", "fused", overrides=overrides)
        for role in recipe.roles:
            runs.train(lake, make_plan(lake, recipe.request(role, "phantom", {})))
        seen = count_frames(patch)
        model = fit(lake, "phantom", recipe).model
    return SimpleNamespace(lake=lake, model=model, frames_seen=sum(seen))


def count_frames(patch):
    """Each batch that enters a trunk adds its size. The trials that rearrange a network have one frame."""
    seen, embed = [], VisionTransformer._pos_embed
    patch.setattr(
        VisionTransformer, "_pos_embed", lambda self, x: seen.append(len(x) * (len(x) > 1)) or embed(self, x)
    )
    return seen


def task_of(lake, folder, group=None, **settings):
    settings = {"architecture": "dino", "weights": str(folder), "min_epoch_frames": 0, **settings}
    return make_plan(lake, Request("segmenter", "phantom", "new", "tiny", settings)).make_task(
        group or WorkerGroup(CPU)
    )


def test_the_head_learns_and_the_trunk_sees_each_frame_once(fitted, folder, monkeypatch):
    lake, seen = fitted.lake, count_frames(monkeypatch)
    settings = {"architecture": "dino", "weights": str(folder), "min_epoch_frames": 128, "size_px": 96}
    segmenter = train(lake, "segmenter", "head", **settings)
    assert sum(seen) == sum(video.frame_count for video in lake.videos() if video.split != "test")
    assert held_out_iou(lake, segmenter)[: len(ANATOMY)].mean() > 0.4
    assert share_trunk({**fitted.model.parents, "segmenter": segmenter})


def test_without_room_for_patches_the_same_frames_give_the_same_loss(fitted, folder, monkeypatch, caplog):
    def seen_by(task):
        task.model.eval()
        with torch.no_grad(), torch.autocast("cpu", task.dtype, enabled=task.dtype != torch.float32):
            return task.loss(*task.batches(np.random.default_rng(0)))[0].item(), task.validate()

    kept, unkept = (task_of(fitted.lake, folder, batch_size=1000, repeat_threshold=0) for _ in range(2))
    unkept.model.load_state_dict(kept.model.state_dict())
    loss, confusion = seen_by(kept)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=0))
    other_loss, other_confusion = seen_by(unkept)
    assert "too little room" in caplog.text and other_loss == pytest.approx(loss, rel=0.01)
    assert (confusion - other_confusion).abs().sum() < 0.05 * confusion.sum()


def test_kept_patches_are_in_no_file_that_an_erasure_would_have_to_find(
    fitted, folder, tmp_path, monkeypatch
):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    before, task = fitted.lake.root.walk(), task_of(fitted.lake, folder)
    patches, _ = next(task.batches(np.random.default_rng(0)))
    assert patches.is_floating_point() and patches.any()
    assert not list(tmp_path.iterdir()) and fitted.lake.root.walk() == before


def test_workers_divide_each_batch_of_kept_patches(fitted, folder, monkeypatch):
    monkeypatch.setattr(WorkerGroup, "gather", lambda group, item: [item] * group.size)
    monkeypatch.setattr(WorkerGroup, "map", lambda _, read, videos: list(map(read, videos)))
    whole, *shares = (
        [masks for _, masks in task_of(fitted.lake, folder, group).batches(np.random.default_rng(0))]
        for group in (WorkerGroup(CPU), WorkerGroup(CPU, 0, 2), WorkerGroup(CPU, 1, 2))
    )
    for batch, first, second in zip(whole, *shares, strict=True):
        assert batch[::2].equal(first) and batch[1::2].equal(second)


def test_fit_fills_both_tables_in_one_pass_as_two_passes_would(fitted):
    lake, (backbone, segmenter) = fitted.lake, map(fitted.model.parents.get, ("backbone", "segmenter"))
    assert fitted.model.manifest.shares_trunk and backbone.manifest.spots_tools
    assert fitted.frames_seen == sum(video.frame_count for video in lake.videos())
    jpegs = lake.frames("phantom")["eye01"].read()["jpeg"].to_pylist()
    features = lake.current(FEATURES, "phantom", backbone.id)["eye01"].read()
    expected = FeatureExtractor(backbone).encode(jpegs)
    np.testing.assert_allclose(features["vector"].to_pylist(), expected.vectors, atol=0.05)
    assert features["has_signal"].to_pylist() == expected.has_signal.tolist()
    masks = map(decode_mask, lake.current(MASKS, "phantom", segmenter.id)["eye01"].read()["png"].to_pylist())
    assert np.mean(np.equal(list(masks), Segmenter(segmenter).masks(jpegs)[0])) > 0.99


def test_a_bad_video_fails_in_both_tables_and_stops_no_other(fitted, folder, tmp_path):
    lake = load(Lake(tmp_path / "lake"), folder / "phantom")
    backbone, segmenter = (
        lake.models.register(part.manifest, part.read_weights())
        for part in map(fitted.model.parents.get, ("backbone", "segmenter"))
    )
    extract_features(lake, "phantom", backbone, only=["eye01"])
    bad = lake.frames("phantom")["eye02"]
    content = bad.location(bad.files[0]).read_bytes()
    bad.location(bad.files[0]).write_bytes(content[:100] + bytes(500) + content[600:])
    for report in extract_masks_and_features(lake, "phantom", segmenter, backbone):
        assert (sorted(report.computed), list(report.failed)) == (["eye03", "eye04"], ["eye02"])


def test_predict_streams_and_the_server_run_the_trunk_once_and_answer_alike(fitted, folder, monkeypatch):
    lake, bundle, video = fitted.lake, fitted.model, next((folder / "phantom").rglob("eye04.mp4"))
    model, jpegs = PhaseModel(bundle), jpegs_of(video)
    apart = model_input(
        FeatureExtractor(bundle.parents["backbone"]).encode(jpegs),
        from_graphs(bundle.manifest, Segmenter(bundle.parents["segmenter"]).graphs(jpegs)),
    )
    seen = count_frames(monkeypatch)
    together = model.encode(jpegs)
    assert sum(seen) == len(jpegs)
    np.testing.assert_array_equal(together.vectors, apart.vectors)
    np.testing.assert_array_equal(together.outputs["tools"].values, apart.outputs["tools"].values)

    stream, timeline = model.stream(), model.predict(video)
    answers = [stream.push(jpeg, second) for second, jpeg in enumerate(jpegs)]
    assert [answer.phase for answer in answers] == timeline.names

    assert "features" not in stages_of(bundle.manifest)
    segmented = Segmentation(lake).masks(bundle.id, [Encode(jpeg) for jpeg in jpegs[:2]])
    served, _ = Graphs(lake).graphs(bundle.id, segmented)
    expected = Encoding.join([model.encode([jpeg]) for jpeg in jpegs[:2]])
    np.testing.assert_allclose(served.vectors, expected.vectors, atol=0.05)


def test_a_shared_pass_on_a_card_answers_as_on_the_cpu(fitted):
    jpegs = fitted.lake.frames("phantom")["eye01"].take("jpeg", [0, 5])
    expected = PhaseModel(fitted.model, "cpu").encode(jpegs).vectors
    with pretend_cuda() as kernels:
        found = PhaseModel(fitted.model, "cuda").encode(jpegs).vectors
        assert kernels() and np.linalg.norm(found - expected) < 0.1 * np.linalg.norm(expected)


@pytest.mark.parametrize("change", [{"weights": "random"}, {"size_px": 64}, {"find_picture": False}])
def test_other_weights_or_other_pixels_are_not_shared(fitted, folder, change):
    settings = {"architecture": "dino", "weights": str(folder), "size_px": 96, **change}
    other = train(fitted.lake, "segmenter", "other", epochs=1, min_epoch_frames=0, **settings)
    assert not share_trunk({**fitted.model.parents, "segmenter": other})


def test_an_int8_copy_runs_its_own_backbone(fitted):
    outcome = Quantized(source="both@1", videos=1, accuracy_before=1, accuracy_after=1)
    assert "features" in stages_of(fitted.model.manifest.model_copy(update={"quantized": outcome}))


@pytest.mark.parametrize("has_gpu", [False, True])
def test_a_default_fused_model_puts_its_segmenter_on_the_backbones_trunk(fitted, has_gpu):
    def chosen(backbone_changes, **overrides):
        part = fitted.model.parents["backbone"]
        settings = part.manifest.settings | {"architecture": DEFAULT_TRUNK, "size_px": 224} | backbone_changes
        part = replace(part, manifest=part.manifest.model_copy(update={"settings": settings}))
        recipe = Recipe("n", "fused", overrides={"segmenter": overrides})
        request = recipe.request("segmenter", "d", {}, **recipe.on_trunk_of(part))
        found = settings_for(replace(request, has_gpu=has_gpu))
        return found.architecture, found.size_px

    assert chosen({}) == ("dino", 224)
    assert chosen({}, architecture="light") == ("light", None)
    for unsuitable in ({"frozen": False}, {"architecture": "resnet50"}, {"size_px": 256}):
        assert chosen(unsuitable) == (("ocrnet", None) if has_gpu else ("dino", None))

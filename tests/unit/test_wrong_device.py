"""Every kind of model trains and answers on a pretend GPU, which refuses tensors left on the CPU."""

from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
import torch

from surglake.bundle import Bundle
from surglake.inference.features import FeatureExtractor
from surglake.inference.phase_model import PhaseModel
from surglake.inference.segmenter import Segmenter
from surglake.models.pixels import decode_array, frame_size
from surglake.storage import Location
from surglake.training import batch_sizing
from surglake.training.plan import Request, make_plan
from surglake.training.runs import Run
from tests.pretend_cuda import CUDA, pretend_cuda
from tests.spotting_lake import SMALL

_SEGMENTER = {"short_side_px": 64, "min_epoch_frames": 0, "batch_size": 2, "rotation_degrees": 9}
_TEMPORAL = {"folds": 2, "min_steps": 1}
MODELS = {
    "backbone": ("backbone", "tiny", {"size_px": 32, "colour": 0.1, "auto_batch": True}),
    "spotter": ("backbone", "default", {**SMALL, "size_px": 32, "spot_tools": True, "scene_shift": 0.5}),
    "light": ("segmenter", "tiny", {**_SEGMENTER, "auto_batch": True}),
    "dino": ("segmenter", "tiny", {"architecture": "dino", "short_side_px": 64, "min_epoch_frames": 0}),
    "augmented dino": ("segmenter", "tiny", {**_SEGMENTER, "architecture": "dino", "size_px": 32}),
    "ocrnet": ("segmenter", "tiny", {**_SEGMENTER, "architecture": "ocrnet"}),
    "mask2former": ("segmenter", "tiny", {**_SEGMENTER, "architecture": "mask2former", "layers": 1}),
    "tcn": ("tcn", "default", {**_TEMPORAL, "layers": 2, "learn_gaps": True}),
    "offline tcn": ("tcn", "default", {**_TEMPORAL, "layers": 2, "offline": True, "input": "fused"}),
    "tcn on tools": ("tcn", "default", {**_TEMPORAL, "layers": 2, "input": "tools"}),
    "lstm": ("lstm", "tiny", {}),
    "gru": ("lstm", "tiny", {"cell": "gru"}),
    "gcn": ("gcn", "tiny", {"window": 3}),
    "residual gcn": ("gcn", "default", {"window": 3, "window_s": (2, 6), "folds": 2, "min_steps": 1}),
}


def test_the_pretend_card_refuses_what_a_real_one_does():
    with pretend_cuda():
        there, here = torch.ones(2, device=CUDA), torch.ones(2)
        for mistake in (
            lambda: there + here,
            lambda: here[there.long()],
            lambda: torch.nn.Linear(2, 1)(there),
        ):
            with pytest.raises(RuntimeError, match="same device"):
                mistake()
        with pytest.raises(TypeError):
            there.numpy()
        assert (there * here.sum() + here.to(there))[here.long()].cpu().numpy().tolist() == [3, 3]


def briefly(make_task):
    """Every operation on the pretend card goes through Python twice."""

    def make(group):
        task = make_task(group)
        for owner in (task, getattr(task, "val", None)):
            if batches := getattr(owner, "batches", None):
                owner.batches = lambda *arguments, batches=batches: islice(batches(*arguments), 2)
        return task

    return make


def trained_on_the_card(lake, name, folder):
    kind, preset, settings = MODELS[name]
    parents = {"backbone": "spots"} if kind in ("tcn", "lstm") and settings.get("input") != "tools" else {}
    plan = make_plan(lake, Request(kind, "phantom", "new", preset, {**settings, "epochs": 1}, parents))
    run = Run(replace(plan, make_task=briefly(plan.make_task)), Location.of(folder), Location.of(folder))
    with pretend_cuda() as kernels:
        run.work(device=str(CUDA))
        assert kernels() > 100
    return Bundle.open_part(run.folder)


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=pytest.mark.acceptance) if n == "mask2former" else n for n in MODELS]
)
def test_a_model_trains_on_a_card_and_answers_there_as_on_the_cpu(name, spotting_lake, tmp_path, monkeypatch):
    monkeypatch.setattr(batch_sizing, "frames_that_fit", lambda model, loss, _: loss(2).backward() or 2)
    bundle = trained_on_the_card(spotting_lake, name, tmp_path)
    assert bundle.manifest.best_epoch == 1
    assert bundle.manifest.batch_size == (2 if MODELS[name][2].get("auto_batch") else None)
    jpegs = spotting_lake.frames("phantom")["eye01"].take("jpeg", [0, 20, 40])
    if bundle.manifest.role == "backbone":
        expected = FeatureExtractor(bundle, "cpu").encode(jpegs).vectors
        with pretend_cuda() as kernels:
            extractor = FeatureExtractor(bundle, "cuda")
            found = extractor.encode(jpegs).vectors
            assert extractor.vectors(decode_array(jpegs, (32, 32))).shape == found.shape and kernels()
        assert np.linalg.norm(found - expected) < 0.03 * np.linalg.norm(expected)
    elif bundle.manifest.role == "segmenter":
        size = bundle.manifest.network["height_px"], bundle.manifest.network["width_px"]
        frames = decode_array(jpegs, size), list(map(frame_size, jpegs)), None
        expected = Segmenter(bundle, "cpu").masks_of(*frames)[0]
        with pretend_cuda() as kernels:
            assert (
                np.mean(np.equal(Segmenter(bundle, "cuda").masks_of(*frames)[0], expected)) > 0.9
                and kernels()
            )


@pytest.mark.parametrize("name", ["on-spots", "graph"])
def test_a_stream_on_a_card_answers_as_on_the_cpu(name, spotting_lake):
    """Its temporal network stays on the CPU, and is fed from the card."""

    def answers(device):
        stream = PhaseModel(spotting_lake.models.get(name), device).stream()
        return [stream.push(jpeg, second).confidence for second, jpeg in enumerate(jpegs)]

    jpegs = spotting_lake.frames("phantom")["eye01"].take("jpeg", [0, 1, 2])
    expected = answers("cpu")
    with pretend_cuda() as kernels:
        assert answers("cuda") == pytest.approx(expected, abs=0.05) and kernels()

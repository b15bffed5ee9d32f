import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch

from surglake.bundle import Bundle
from surglake.extraction.features import extract_features
from surglake.inference.features import FeatureExtractor
from surglake.inference.phase_model import PhaseModel
from surglake.ingestion import ingest
from surglake.lake import Lake
from surglake.models.backbones import Backbone
from surglake.models.encoders import create_encoder
from surglake.models.fast.int8 import Int8Network, to_int8
from surglake.models.pixels import decode
from surglake.status import lake_status
from surglake.storage import Location
from surglake.training import quantizing
from surglake.training.plan import Request, make_plan
from surglake.training.runs import train
from surglake.video import sample_jpegs
from surglake_schemas.errors import SurglakeError, UsageError
from surglake_schemas.manifest import PHASE_MODEL
from surglake_schemas.settings.base import Sampling
from surglake_schemas.settings.ingest import IngestSettings
from tests.registered import damage


@pytest.fixture(scope="module")
def lake(phantom_lake, tmp_path_factory):
    """With the int8 model `fast`. One frame is over a point of this small val split, hence the wide limit."""
    lake = Lake(shutil.copytree(phantom_lake.root.path, tmp_path_factory.mktemp("int8") / "lake"))
    quantizing.quantize(lake, lake.models.get("phases"), "phantom", "fast", largest_drop=0.1)
    return lake


def test_int8_features_point_where_torch_s_do(lake):
    jpegs = next(iter(lake.frames("phantom").values())).read(["jpeg"])["jpeg"].to_pylist()[:11]
    ours, theirs = (
        FeatureExtractor(lake.models.get(name)).encode(jpegs).vectors
        for name in ("fast-backbone", "phases-backbone")
    )
    cosines = (ours * theirs).sum(axis=1) / np.linalg.norm(ours, axis=1) / np.linalg.norm(theirs, axis=1)
    assert 0.98 < cosines.min() < 1


def test_the_check_starts_from_the_model_s_own_validation_score(lake):
    manifest = lake.models.get("fast").manifest
    assert manifest.quantized.source == "phases@1"
    assert manifest.quantized.accuracy_before == pytest.approx(manifest.val_score)


def test_the_default_recipe_is_checked_on_its_folds(phantom_lake, tmp_path):
    lake = Lake(shutil.copytree(phantom_lake.root.path, tmp_path / "lake"))
    settings = {"epochs": 2, "folds": 2, "min_steps": 4, "layers": 2}
    model = train(lake, make_plan(lake, Request("tcn", "phantom", "folds", overrides=settings)))
    copy = quantizing.quantize(lake, model, "phantom", "fast", largest_drop=0.1)
    assert copy.manifest.quantized.accuracy_before == pytest.approx(model.manifest.val_score)


def test_an_exported_copy_predicts_and_streams_alike(lake, phantom_folder, tmp_path):
    lake.models.get("fast").export(Location.of(tmp_path / "out"))
    model, video = PhaseModel(Bundle.open(Location.of(tmp_path / "out"))), lake.videos("phantom", "test")[0]
    timeline, stream = model.predict(phantom_folder / "videos" / f"{video.video_id}.mp4"), model.stream()
    jpegs = lake.frames("phantom")[video.video_id].read(["jpeg"])["jpeg"].to_pylist()
    assert [stream.push(jpeg, time_s).phase for time_s, jpeg in enumerate(jpegs)] == timeline.names


def test_a_model_that_loses_accuracy_is_refused_and_leaves_nothing(lake, monkeypatch):
    weights = lake.models.get("fast-backbone").read_weights()
    monkeypatch.setattr("surglake.models.fast.int8.to_int8", lambda network, pixels: weights)
    monkeypatch.setattr(
        "surglake.models.fast.int8._frames", lambda x: (0 * x).permute(0, 2, 3, 1).contiguous().split(1)
    )
    before = len(lake.models.all())
    with pytest.raises(SurglakeError, match="validation accuracy falls"):
        quantizing.quantize(lake, lake.models.get("phases"), "phantom", "blind")
    assert len(lake.models.all()) == before and not (lake.root / "runs").walk()


@pytest.mark.parametrize(
    ("model", "name", "message"),
    [("graph", "x", "has none"), ("fast", "x", "already"), ("phases", "phases", "own")],
)
def test_what_cannot_be_quantized_gets_a_message(lake, model, name, message):
    with pytest.raises(UsageError, match=message):
        quantizing.quantize(lake, lake.models.get(model), "phantom", name)


def test_a_copy_is_made_once_is_not_stale_and_is_never_the_default(lake):
    assert quantizing.quantize(lake, lake.models.get("phases"), "phantom", "fast").id == "fast@1"
    assert [model.stale for model in lake_status(lake).models if model.model.startswith("fast")] == [
        None,
        None,
    ]
    assert lake.models.choose("backbone", "phantom").id == "phases-backbone@1"
    with pytest.raises(UsageError, match=r"choices: phases, graph\)"):
        lake.models.only(PHASE_MODEL)


def test_a_model_records_the_precision_of_its_features(lake):
    extract_features(lake, "phantom", lake.models.get("fast-backbone"))
    plan = make_plan(lake, Request("tcn", "phantom", "next", "tiny", parents={"backbone": "fast-backbone"}))
    assert plan.manifest.feature_precisions == ["int8"]
    assert lake.models.get("phases").manifest.feature_precisions in (["bf16"], ["fp32"], ["fp16"])


def test_a_dataset_that_spells_the_phases_otherwise_can_check_a_copy(lake, phantom_folder, tmp_path):
    phases = lake.dataset("phantom").phases

    def load(dataset, spell):
        folder = shutil.copytree(phantom_folder, tmp_path / dataset)
        for sheet in (file for file in folder.iterdir() if file.is_file()):
            sheet.write_text(re.sub("|".join(phases), lambda name: spell(name[0]), sheet.read_text()))
        ingest(other, Location.of(folder), dataset, IngestSettings())

    other = Lake(tmp_path / "other")
    model = other.models.add(lake.models.get("phases"))
    unseen = {"trained_on": {}, "content_hashes": [], "held_out": {}, "name": "away"}
    model = other.models.register(model.manifest.model_copy(update=unseen), model.read_weights())
    load("loud", str.upper), load("strange", lambda name: f"step {phases.index(name)}")
    with pytest.raises(UsageError, match="no phase named step 0"):
        quantizing.check_quantizable(other, model, "strange", "x")
    extract_features(other, "loud", model.parents["backbone"])
    copy = quantizing.quantize(other, model, "loud", "x", largest_drop=0.1)
    assert copy.manifest.quantized.accuracy_before == pytest.approx(model.manifest.val_score)


def test_quantizing_again_mends_a_damaged_copy(lake):
    damage(lake.models.get("fast-backbone"), "cut")
    quantizing.quantize(lake, lake.models.get("phases"), "phantom", "fast", largest_drop=0.1)
    lake.models.get("fast@live").check()


@pytest.mark.acceptance
def test_the_default_backbone_keeps_its_features_in_int8(test_data):
    samples = sample_jpegs(Location.of(test_data / "cholec80-mini/videos/video01.mp4"), Sampling())
    pixels = decode([sample.jpeg for sample in samples][::9], (224, 224))
    network = (
        Backbone(create_encoder("vit_small_patch14_dinov2.lvd142m", 224, "hub"), 0, 0)
        .eval()
        .requires_grad_(False)
    )
    converted, unseen = Int8Network(to_int8(network, pixels[::2])), pixels[1::2]
    assert torch.cosine_similarity(converted(unseen), network(unseen)).min() > 0.98


def test_a_signal_is_still_handled_after_int8_networks_are_freed(lake):
    program = """
import gc, signal, sys
from surglake import Lake
from surglake.models.fast.int8 import Int8Network

weights = Lake(sys.argv[1]).models.get("fast-backbone").read_weights()
first, second = Int8Network(weights), Int8Network(weights)
del first
del second
gc.collect()
signal.signal(signal.SIGTERM, lambda *_: print("handled"))
signal.raise_signal(signal.SIGTERM)
"""
    assert subprocess.check_output([sys.executable, "-c", program, lake.root.uri]) == b"handled\n"


def test_the_limit_allows_for_one_odd_video_but_not_for_a_loss_in_all():
    from scipy.stats import sem

    from surglake.training.quantizing import allowed_drop

    def limit(*drops):
        return allowed_drop([(0.9, 0.9 - drop) for drop in drops])

    assert limit(0, 0.002, 0.002, 0.02) == pytest.approx(0.005 + sem([0, 0.002, 0.002, 0.02]))
    assert limit(0.006, 0.006, 0.006) == limit(0.3) == pytest.approx(0.005)
    assert limit(0, 0.3) == pytest.approx(0.01)

"""`models promote`, and mending, on models that are really trained."""

import os
import shutil
from dataclasses import replace

import numpy as np
import pytest
import safetensors.torch
import timm
import torch

from surglake.bundle import WEIGHTS
from surglake.extraction.features import extract_features
from surglake.inference.encoding import Encoding
from surglake.inference.recognizer import Recognizer
from surglake.lake import Lake
from surglake.lake.samples import matrix
from surglake.timeline import phase_ids
from surglake.training import runs
from surglake.training.plan import Request, make_plan
from surglake.training.promotion import Incomparable, compare, fair_videos
from surglake_jobs.fit import Recipe, fit
from surglake_schemas.errors import DamagedModel, SurglakeError
from surglake_schemas.records import fingerprint, video_key
from surglake_schemas.tables import FEATURES, MODELS
from tests.registered import as_first_release, cli, damage, live, register, with_backbone
from tests.scored_lake import add_videos

UNTRAINED = {"epochs": 1, "learning_rate": 1e-9}
RANDOM = {"epochs": 0, "weights": "random", "size_px": 32}


@pytest.fixture
def trained(phantom_lake, tmp_path):
    return Lake(shutil.copytree(phantom_lake.root.path, tmp_path / "trained"))


def train(lake, kind, name, parents=None, dataset="phantom", **settings):
    return runs.train(lake, make_plan(lake, Request(kind, dataset, name, "tiny", settings, parents or {})))


def accuracy(lake, model, video_id, member=None):
    """Worked out by hand from the network."""
    rows = lake.current(FEATURES, "phantom", model.parents["backbone"].id)[video_id].read()
    recognizer = Recognizer(model)
    if member is not None:
        recognizer.network.keep_only(member)
    truth = phase_ids(lake.labels.read("phantom")[video_id], rows["time_s"].to_numpy(), model.manifest.phases)
    return (recognizer.run([Encoding(matrix(rows["vector"]))]).phase_ids == truth)[truth >= 0].mean()


def test_a_worse_version_is_refused_unless_forced_and_a_better_one_is_not(trained):
    good, bad = trained.models.get("phases"), train(trained, "tcn", "phases", **UNTRAINED)
    shown, error = cli(trained, "models", "promote", "phases", "--json", fails=True)
    assert "phases@2 is less accurate than phases@1" in str(error) and "phases@1" in live(trained)
    [video] = trained.videos("phantom", "val")
    assert shown["comparison"]["videos"] == [video.video_id]
    scores = {model: figures["accuracy"] for model, figures in shown["comparison"]["scores"].items()}
    assert scores == pytest.approx({m.id: accuracy(trained, m, video.video_id) for m in (good, bad)})
    assert scores["phases@2"] < 0.5 < scores["phases@1"]

    assert "Forced" in cli(trained, "models", "promote", "phases@2", "--force")
    assert "phases@2" in live(trained)
    assert f"{scores['phases@1']:.2%}" in cli(trained, "models", "promote", "phases@1")
    events = trained.sql(
        "SELECT model, action, forced FROM model_events WHERE name = 'phases' ORDER BY position"
    )
    assert [tuple(row.values()) for row in events.to_pylist()] == [
        ("phases@1", "register", False),
        ("phases@2", "promote", True),
        ("phases@1", "promote", False),
    ]


def test_an_ensemble_answers_each_video_with_the_member_that_held_it_out(trained):
    backbone = train(trained, "backbone", "plain", **RANDOM)
    extract_features(trained, "phantom", backbone)
    pair = [train(trained, "tcn", "folded", {"backbone": "plain"}, folds=2, epochs=3, seed=n) for n in (0, 1)]
    videos = fair_videos(trained, "phantom", *pair)
    assert videos == [video for video in trained.videos("phantom") if video.split != "test"]
    found = compare(trained, "phantom", *pair, videos)
    for model, scores in zip(pair, (found.live, found.new), strict=True):
        members = {v.video_id: model.manifest.held_out[video_key("phantom", v.video_id)] for v in videos}
        expected = [accuracy(trained, model, video_id, member) for video_id, member in members.items()]
        assert scores.summary["accuracy"] == pytest.approx(np.mean(expected))


def learnt(*video_ids, held_out=()):
    return {
        "trained_on": {video_key("d", v): "" for v in (*video_ids, *held_out)},
        "content_hashes": [*video_ids, *held_out],
        "held_out": {video_key("d", v): 0 for v in held_out},
    }


def test_only_videos_that_are_new_to_both_are_fair(lake):
    splits = {"old": "train", "new": "train", "val": "val", "moved": "val", "kin": "val", "test": "test"}
    add_videos(lake, {**splits, "copy": None, "spare": None})
    changes = {"old": {"patient": "P01"}, "kin": {"patient": "p1"}, "copy": {"content_hash": "new"}}
    lake.save_videos([replace(video, **changes.get(video.video_id, {})) for video in lake.videos()])

    def fair(first, second):
        return [video.video_id for video in fair_videos(lake, "d", first, second)]

    first = register(lake, phases=["a"], **learnt("old", "moved", held_out=["val"]))
    assert fair(first, register(lake, phases=["a"], **learnt("old", "new", held_out=["val"]))) == [
        "spare",
        "val",
    ]

    spotter = register(lake, "spotter", "backbone", **learnt("val", "spare"))
    spotting = register(lake, phases=["a"], parents={"backbone": spotter.id}, **learnt("old", "new", "moved"))
    assert fair(spotting, spotting) == ["spare", "val"]
    with pytest.raises(Incomparable, match="outside the test split"):
        fair(first, spotting)


def test_a_backbone_of_the_first_release_did_not_learn_from_its_validation_videos(trained):
    lake = as_first_release(trained)
    for model in map(lake.models.get, ("phases", "graph")):
        assert fair_videos(lake, "phantom", model, model) == lake.videos("phantom", "val")


@pytest.mark.parametrize(("new", "reason"), [({}, "no labelled video"), ({"offline": True}, "cannot stream")])
def test_what_cannot_be_compared_needs_force(lake, new, reason):
    with_backbone(lake, 1, 1), with_backbone(lake, 2, 2, **new)
    assert reason in str(cli(lake, "models", "promote", "m@2", fails=True)[1]) and "m@1" in live(lake)
    assert cli(lake, "models", "promote", "m@2", "--force", "--json")["live"] == "m@2" and "m@2" in live(lake)


def test_train_says_which_version_is_live(trained):
    def run(size_px):
        pairs = [f"--set={name}={value}" for name, value in {**RANDOM, "size_px": size_px}.items()]
        return cli(trained, "train", "backbone", "--name", "b", "--preset", "tiny", *pairs)

    assert "b@1 is live" in run(32) and "b@1 stays live" in run(48)


@pytest.mark.parametrize("how", ["missing", "cut", "altered"])
def test_training_again_gives_a_damaged_version_its_weights_back(trained, how):
    model = train(trained, "tcn", "quick", epochs=1)
    whole = model.read_weights()
    damage(model, how)
    with pytest.raises(DamagedModel, match=r"quick@1 are .* rerun the `surglake fit`"):
        Recognizer(model)
    assert train(trained, "tcn", "quick", epochs=1).id == "quick@1" and model.read_weights() == whole


def test_where_weights_cannot_be_restored_the_same_training_takes_over(trained):
    def chain(**settings):
        extract_features(lake, "phantom", train(lake, "backbone", "b", **RANDOM))
        return train(lake, "tcn", "t", {"backbone": "b"}, **{"epochs": 1, **settings})

    lake = trained
    chain()
    lake = as_first_release(lake)
    damage(lake.models.get("b"), "cut")
    with pytest.raises(DamagedModel, match="b@1"):
        train(lake, "tcn", "t", {"backbone": "b"}, epochs=1)
    assert chain(**UNTRAINED).id == "t@2" and lake.models.get("t@live").id == "t@1"
    assert chain().id == lake.models.get("t@live").id == "t@3"
    lake.models.get("t@live").check()


def test_another_network_s_weights_are_damage_even_with_no_digest(trained):
    model = as_first_release(trained).models.get("phases")
    (model.folder / WEIGHTS).write_bytes(model.parents["backbone"].read_weights())
    with pytest.raises(DamagedModel, match="does not fit the manifest of phases@1"):
        Recognizer(model)


def test_a_run_whose_files_are_cut_short_starts_again(trained):
    run = runs.Run.of(trained, make_plan(trained, Request("tcn", "phantom", "quick", "tiny", {"epochs": 1})))
    run.work()
    whole = (run.folder / WEIGHTS).read_bytes()
    for name in (WEIGHTS, "checkpoint.safetensors", "progress.json"):
        os.truncate((run.folder / name).path, 9)
    assert run.finish(trained, runs.Run.work).read_weights() == whole


def test_a_shared_part_is_mended_under_its_own_name(trained):
    first = train(trained, "backbone", "a-backbone", **RANDOM)
    damage(first, "missing")
    plan = make_plan(trained, Request("backbone", "phantom", "b-backbone", "tiny", RANDOM))
    assert runs.train(trained, plan, any_name=True).id == first.id and first.damage() is None


def test_fit_names_the_cause_of_a_failed_extraction(trained):
    backbone = train(trained, "backbone", "b", **RANDOM)
    damage(backbone, "cut")
    with pytest.raises(SurglakeError, match="The weights of b@1 are cut short"):
        fit(trained, "phantom", Recipe("m", preset="tiny", borrowed={"backbone": "b"}))


def test_a_folder_of_pretrained_weights_counts_by_its_content(lake, tmp_path):
    def save(folder, seed):
        torch.manual_seed(seed)
        (tmp_path / folder).mkdir(exist_ok=True)
        file = tmp_path / folder / "model.safetensors"
        safetensors.torch.save_file(timm.create_model("test_resnet").state_dict(), file)
        return file

    def made_from(folder):
        settings = {**RANDOM, "architecture": "test_resnet", "weights": str(tmp_path / folder)}
        return train(lake, "backbone", "b", dataset="d", **settings)

    add_videos(lake, {"a": "train"})
    save("here", 0), save("moved", 0)
    assert [made_from(folder).id for folder in ("here", "moved")] == ["b@1", "b@1"]
    file = save("here", 1)
    second = made_from("here")
    assert second.id == "b@2" and second.digest() != lake.models.get("b@1").digest()

    # The first release's fingerprint, which holds the path.
    fields = {"kind", "dataset", "settings", "sampling", "phases", "tools", "classes", "parents", "inputs"}
    fields |= {"anatomy_class_ids", "instrument_class_ids", "network", "trained_on"}
    by_path = fingerprint(second.manifest.model_dump(mode="json", include=fields))
    [row] = lake.rows.read(MODELS, model="b@2").to_pylist()
    lake.rows.replace(MODELS, [{**row, "manifest": row["manifest"].replace(row["fingerprint"], by_path)}])
    lake = as_first_release(lake)
    assert made_from("here").id == "b@2"
    save("here", 2)
    assert made_from("here").id == "b@3"
    os.truncate(file, 1000)
    with pytest.raises(OSError, match="cut short"):
        made_from("here")

"""Rounds of tags, which must not run the trunk again, and what becomes of the patches that spare it."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

from surglake.extraction.features import extract_features
from surglake.inference.features import FeatureExtractor
from surglake.inference.pictures import Pictures
from surglake.ingestion import ingest
from surglake.lake import Lake
from surglake.lake.layout import PATCHES
from surglake.lake.patches import LIMIT_VARIABLE
from surglake.lake.samples import matrix
from surglake.models.backbones import Backbone
from surglake.scoring.progress import learning_curve
from surglake.storage import Location
from surglake.training import runs
from surglake.training.plan import Request, make_plan
from surglake.upkeep.check import check, check_and_repair
from surglake.upkeep.datasets import remove_dataset
from surglake.upkeep.erasure import erase
from surglake.upkeep.subject import find_subject
from surglake_jobs import train as train_job
from surglake_jobs.fit import Recipe, fit
from surglake_schemas.records import video_key
from surglake_schemas.settings.ingest import IngestSettings
from surglake_schemas.tables import FEATURES
from tests.numbered_videos import write_video
from tests.spotting_lake import SMALL

SPOTTER = {**SMALL, "spot_tools": True, "epochs": 1}


def learn(lake, **more):
    backbone = runs.train(lake, make_plan(lake, Request("backbone", "d", "spots", overrides=SPOTTER | more)))
    return backbone, extract_features(lake, "d", backbone)


def tag(lake, time_s):
    for video_id in "ab":
        lake.tags.save("d", video_id, time_s, {"Hook": video_id == "a"}, "someone")


def cached_videos(lake):
    folders = {file.location.parent.parent.parent.name for file in (lake.root / PATCHES).walk()}
    return [video_id for video_id in "abc" if video_key("d", video_id) in folders]


@pytest.fixture(scope="module")
def first_round(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rounds")
    for seed, name in enumerate("abc"):
        write_video(folder / "d" / f"{name}.mp4", 60, seed=seed)
    ingest(lake := Lake(folder / "lake"), Location.of(folder / "d"), "d", IngestSettings())
    lake.tags.name_tools("d", ["Hook"])
    tag(lake, 1)
    learn(lake)
    return lake


@pytest.fixture
def lake(first_round, tmp_path):
    """With a second round of tags, not yet learnt."""
    tag(lake := Lake(shutil.copytree(first_round.root.path, tmp_path / "lake")), 9)
    return lake


@pytest.fixture
def trunk_frames(monkeypatch):
    counts, compute = [], Backbone.features_and_patches

    def counted(network, pixels):
        counts.append(0 if pixels.is_floating_point() else len(pixels))
        return compute(network, pixels)

    monkeypatch.setattr(Backbone, "features_and_patches", counted)
    return counts


def test_a_new_round_runs_no_trunk_and_stores_what_a_stream_computes(lake, trunk_frames):
    backbone, report = learn(lake, batch_size=16)
    assert (backbone.id, backbone.manifest.tag_count, sum(trunk_frames)) == ("spots@2", 4, 0)
    assert backbone.manifest.settings["scene_shift"] == 0.7
    assert (sorted(report.computed), report.unchanged, report.failed) == (["a", "b", "c"], [], {})
    old, new = (lake.current(FEATURES, "d", model)["c"].read() for model in ("spots@1", "spots@2"))
    described = ["frame_index", "time_s", "precision", "picture", "has_signal"]
    assert new.select(described) == old.select(described) and new["vector"] != old["vector"]
    [(jpegs, views, _)] = Pictures(lake.frames("d")["c"], True).batches(100)
    live = FeatureExtractor(backbone).encode(jpegs, views)
    tolerance = 5e-3 if new["precision"][0].as_py() == "fp32" else 0.1
    np.testing.assert_allclose(matrix(new["vector"]), live.vectors, atol=tolerance)


def test_a_spotter_that_samples_most_frames_and_its_extraction_share_one_pass(lake, trunk_frames):
    (lake.root / PATCHES).delete_folder()
    for time_s in range(12):
        tag(lake, time_s)
    _, report = learn(lake)
    assert (sum(trunk_frames), sorted(report.computed), cached_videos(lake)) == (36, [*"abc"], [*"abc"])


def test_another_trunk_reads_none_of_it_and_takes_its_room(lake, trunk_frames, monkeypatch):
    before = {file.location: file.size for file in (lake.root / PATCHES).walk()}
    monkeypatch.setenv(LIMIT_VARIABLE, f"{sum(before.values()) / 2e9:.9f}")
    assert not learn(lake, seed=1)[1].failed and sum(trunk_frames) >= 36
    after = {file.location: file.size for file in (lake.root / PATCHES).walk()}
    assert after.keys() - before.keys() and sum(after.values()) < 1.2 * sum(before.values())


def test_a_damaged_file_is_found_and_costs_only_its_video(lake, trunk_frames):
    [file, *_] = (lake.root / PATCHES / video_key("d", "c")).walk()
    content = bytearray(file.location.read_bytes())
    content[len(content) // 2] ^= 1
    file.location.write_bytes(bytes(content))
    assert [damage.table for damage in check(lake)] == [PATCHES]
    assert not learn(lake)[1].failed and sum(trunk_frames) == 12
    assert not check(lake) and not lake.sql("FROM failures")
    file.location.write_bytes(b"")
    assert len(check_and_repair(lake)) == 1 and not check(lake)


def test_patches_and_tags_go_with_their_video(lake, first_round, tmp_path):
    assert cached_videos(lake) == ["a", "b", "c"]
    erase(lake, find_subject(lake, "a", "d"))
    assert cached_videos(lake) == ["b", "c"] and list(lake.tags.read("d")) == ["b"]
    ingest(lake, first_round.root.parent / "d" / "b.mp4", "d", IngestSettings(fps=2))
    assert cached_videos(lake) == ["c"]
    remove_dataset(lake, "d")
    assert not (lake.root / PATCHES).walk()


def test_fit_learns_tags_before_there_are_phases_and_the_curve_counts_them(lake, monkeypatch):
    monkeypatch.setattr(train_job, "on_ray", lambda run, _: run.work())
    recipe = Recipe("m", overrides={"backbone": SPOTTER, "tcn": {"epochs": 1, "min_steps": 1}})
    assert fit(lake, "d", recipe).model.manifest.spots_tools and not learning_curve(lake, "d")
    (folder := lake.root.parent / "labels").make_folder()
    rows = "".join(f"{name},0,5,Open\n{name},5,12,Close\n" for name in "abc")
    (folder / "labels.csv").write_bytes(f"video,start,end,phase\n{rows}".encode())
    ingest(lake, folder, "d", IngestSettings())
    splits = zip(lake.videos("d"), ("train", "val", "test"), strict=True)
    lake.save_videos([replace(video, split=split) for video, split in splits])
    lake.tags.save("d", "c", 3, {"Hook": True}, "someone")
    fitted = fit(lake, "d", recipe)
    [first] = learning_curve(lake, "d")
    assert (first.tags, first.labelled_videos, first.scored_on, first.tool_map) == (4, 2, "test", 1)
    assert first.accuracy == fitted.result.summary["accuracy"]

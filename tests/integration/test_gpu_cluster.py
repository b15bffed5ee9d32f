"""Jobs and a server on a head and two nodes with a logical GPU each. The arithmetic is the CPU's.

The tests share the cluster, whose second GPU node joins during the first of them.
"""

import os
import shutil
import subprocess
import sys
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import psutil
import pytest

from surglake.extraction.features import extract_features
from surglake.lake import Lake
from surglake.phantom import write_phantom
from surglake.storage import Location
from surglake.training.plan import Request
from surglake.tuning.ablation import Ablation
from surglake.tuning.tables import PAPER_TABLES
from surglake.video import sample_jpegs
from surglake_jobs.ablate import ablate
from surglake_jobs.evaluate import evaluate_models
from surglake_jobs.extract import extract
from surglake_jobs.ingest import ingest
from surglake_jobs.train import train
from surglake_jobs.tune import tune
from surglake_schemas.errors import UsageError
from surglake_schemas.settings.base import Sampling
from surglake_schemas.settings.ingest import IngestSettings
from surglake_serving.client import Client
from tests.cluster_driver import HANG_S, driver_of, until
from tests.pretend_cards import card_users
from tests.ray_nodes import RayNodes
from tests.server_process import serve_command

pytestmark = pytest.mark.acceptance
ON_PHANTOM = {"backbone": "phases-backbone"}


@pytest.fixture(scope="module")
def lake(phantom_lake, tmp_path_factory):
    return Lake(shutil.copytree(phantom_lake.root.path, tmp_path_factory.mktemp("cluster") / "lake"))


@pytest.fixture(scope="module")
def notes(tmp_path_factory):
    return tmp_path_factory.mktemp("notes")


@pytest.fixture(scope="module")
def young_cluster(notes):
    computing = {"PRETEND_NOTES": str(notes), "OMP_NUM_THREADS": "1"}
    with RayNodes([0, 2], computing, dashboard=False, cards={1: "ok", 2: "ok"}) as started:
        yield started


@pytest.fixture
def nodes(young_cluster, notes):
    if len(young_cluster) < 3:
        young_cluster.add(2)
    for note in notes.iterdir():
        note.unlink()
    return young_cluster


@pytest.fixture(scope="module")
def driver(young_cluster, tmp_path_factory):
    with driver_of(young_cluster, tmp_path_factory.mktemp("driver") / "log") as started:
        yield started


def request(kind, name, parents=None, **overrides):
    return Request(kind, "phantom", name, "tiny", {"epochs": 1, **overrides}, parents or {})


def test_a_job_beside_a_server_says_why_it_waits_and_takes_a_node_that_joins(
    young_cluster, driver, lake, notes, phantom_folder, tmp_path
):
    samples = list(sample_jpegs(Location.of(phantom_folder / "videos/eye05.mp4"), Sampling()))
    with (
        patch.dict(os.environ, young_cluster.joining),
        serve_command(lake, "--model=phases") as server,
        Client(server.url) as client,
        client.stream("phases") as stream,
    ):
        phases = [stream.push(sample.jpeg, sample.time_s).phase for sample in samples[:30]]
        [replica] = card_users(notes)
        assert "features" in replica.title

        folder = write_phantom(tmp_path / "more", videos=2, duration_s=16, size=(64, 48), fps=1)
        assert len(driver.run(ingest, lake, Location.of(folder), "more", IngestSettings()).added) == 2
        with pytest.raises(UsageError, match=r"2 workers with 1 GPU .* never fit: .* 1 node with 1 GPU"):
            driver.run(train, lake, request("tcn", "beside", ON_PHANTOM), workers=2)

        training = driver.start(train, lake, request("tcn", "beside", ON_PHANTOM))
        [(message, after_s)] = until(lambda: driver.warnings("is waiting") or training.done())
        assert "1 worker with 1 GPU" in message and "a server holds 0." in message and after_s < 10
        young_cluster.add(2)
        assert training.result(HANG_S).id == "beside@1"
        assert {user.node for user in card_users(notes) if "Train" in user.title} == {"node2"}
        phases += [stream.push(sample.jpeg, sample.time_s).phase for sample in samples[30:]]
    query = "SELECT phase FROM predictions WHERE model = 'phases@1' AND video_id = 'eye05' ORDER BY time_s"
    assert phases == lake.sql(query)["phase"].to_pylist()


def test_a_server_that_can_never_fit_is_refused(nodes, lake):
    serve = [sys.executable, "-m", "surglake_cli", "serve", "--lake", lake.root.uri, "--port=0"]
    serve += ["--model=phases", "--set=features.replicas=3", "--set=features.gpus=0.6"]
    done = subprocess.run(serve, env=nodes.joining, capture_output=True, text=True, timeout=HANG_S)
    assert done.returncode == 2 and "never fit" in done.stderr, done.stderr


def kill_one(notes, title):
    victim = until(lambda: [user for user in card_users(notes) if title in user.title])[-1]
    psutil.Process(victim.pid).kill()
    return victim


def test_training_and_extraction_outlive_a_gpu_worker(nodes, driver, lake, notes, tmp_path):
    training = driver.start(train, lake, request("backbone", "b", epochs=8, size_px=32), workers=2)
    until(lambda: any("checkpoint" in file.location.name for file in (lake.root / "runs").walk()))
    victim = kill_one(notes, "Train")
    backbone = training.result(HANG_S)
    workers = card_users(notes)
    assert len(workers) == 4 and {user.node for user in workers} == {"node1", "node2"}
    assert victim in workers and backbone.manifest.val_score is not None

    undisturbed = Lake(shutil.copytree(lake.root.path, tmp_path / "lake"))
    extraction = driver.start(extract, lake, "features", "phantom", backbone)
    kill_one(notes, "Infer")
    [report] = extraction.result(HANG_S)
    assert not report.failed
    assert len([user for user in card_users(notes) if "Infer" in user.title]) > 1

    extract_features(undisturbed, "phantom", undisturbed.models.get("b"))
    query = "SELECT vector FROM features WHERE source = 'b@1' ORDER BY video_id, time_s"
    found, expected = (each.sql(query)["vector"].to_pylist() for each in (lake, undisturbed))
    assert len(found) == sum(video.frame_count for video in lake.videos("phantom"))
    np.testing.assert_allclose(found, expected, atol=0.05)


def test_a_segmenter_its_graphs_and_a_gcn(nodes, driver, lake, notes):
    segmenter = driver.run(train, lake, request("segmenter", "s", min_epoch_frames=0))
    assert not any(step.failed for step in driver.run(extract, lake, "graphs", "phantom", segmenter))
    gcn = driver.run(train, lake, request("gcn", "g", {"segmenter": "graph-segmenter"}))
    driver.run(evaluate_models, lake, [[gcn.id]], "phantom")
    assert len(lake.sql("FROM predictions WHERE model = 'g@1'")) >= 60
    titles = [user.title for user in card_users(notes)]
    assert sum("Train" in title for title in titles) == 2 and any("Infer" in title for title in titles)
    assert all("Train" in title or "Infer" in title for title in titles)


def tuned(*arguments, **options):
    return tune(*arguments, **options).model.id


def test_a_sweep_and_a_papers_table(nodes, driver, lake, notes):
    space = {"learning_rate": {"low": 1e-4, "high": 1e-2, "log": True}}
    assert driver.run(tuned, lake, request("tcn", "t", ON_PHANTOM), space, trials=2) == "t@1"
    assert {user.node for user in card_users(notes)} == {"node1", "node2"}

    table = PAPER_TABLES["dsg-3"]
    row = next(row for row in table.rows if row.part and row.part.role == "segmenter")
    row = replace(row, part=replace(row.part, name="light"))
    small = {"gcn": {"epochs": 1}}
    ablation = Ablation(replace(table, rows=[row]), "phantom", "paper", "tiny", small, ["graph-segmenter"])
    before = len(card_users(notes))
    [result] = driver.run(ablate, lake, ablation)
    assert result.ours and not result.error and len(card_users(notes)) > before

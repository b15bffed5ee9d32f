"""A head and two workers that share nothing but a bucket, driven through Ray's own command line."""

import threading
from contextlib import suppress
from pathlib import Path

import httpx
import psutil
import pytest
import yaml
from tenacity import retry, stop_after_delay, wait_fixed

import surglake
from surglake.lake import Lake
from surglake.phantom import write_phantom
from surglake.video import sample_jpegs
from surglake_schemas.settings.base import Sampling
from surglake_serving.client import Client
from tests.ray_nodes import ROOT, RayNodes
from tests.seaweed import free_ports, upload


def node_of(process):
    return Path(next(parent for parent in process.parents() if parent.name() == "raylet").cwd()).name


def nodes_running(nodes, title):
    """Fills, in the background, with each node on which such a process runs."""

    def watch():
        while not stop.wait(0.5):
            for process in nodes.processes(title):
                with suppress(psutil.Error):
                    homes.add(node_of(process))

    homes, stop = set(), threading.Event()
    threading.Thread(target=watch, daemon=True).start()
    return homes, stop


@pytest.mark.acceptance
def test_ingest_train_tune_and_serve(seaweed, s3_folder, tmp_path):
    folder = write_phantom(tmp_path / "eyes", videos=5, duration_s=30, size=(128, 96), mask_every_s=None)
    source, lake = upload(folder, f"{s3_folder}/eyes"), Lake(f"{s3_folder}/lake")
    (tmp_path / "job").mkdir()
    (tmp_path / "job/space.toml").write_text(
        "epochs = 6\nlearning_rate = { low = 1e-6, high = 1e-2, log = true }"
    )
    on_nodes = {**seaweed.environment, "SURGLAKE_LAKE": lake.root.uri, "SURGLAKE_TOKEN": "let-me-in"}

    with RayNodes([0, 1, 1], on_nodes) as nodes:

        def submit(line, *options):
            ship = ["--address", nodes.url, "--runtime-env", "infra/runtime-env.yaml", *options]
            printed = nodes.run("ray", "job", "submit", *ship, "--", "bash", "-c", line)
            assert seaweed.secret_key not in printed
            return printed

        where = "python -c 'import surglake_cli; print(surglake_cli.__file__)'"
        printed = submit(f"{where}; surglake ingest {source} --lake here; surglake ingest {source}")
        assert "py_modules_files" in printed
        assert "cannot see the local folder" in printed
        assert len(lake.videos("eyes")) == 5

        homes, stop = nodes_running(nodes, "ray::RayTrainWorker")
        train = "surglake train backbone --name b --preset tiny --set epochs=2 --set size_px=32 --workers 2"
        submit(f"{train} && surglake extract features")
        stop.set()
        assert len(homes) == 2
        assert lake.models.get("b").manifest.val_score is not None

        submit(
            "surglake tune tcn --name t --preset tiny --space space.toml --trials 5",
            "--working-dir",
            tmp_path / "job",
        )
        trials = lake.sql(
            "SELECT status, val_score, model FROM trials ORDER BY val_score DESC, trial"
        ).to_pylist()
        assert len(trials) == 5
        assert {trial["status"] for trial in trials} <= {"finished", "stopped"}
        assert next(trial for trial in trials if trial["status"] == "finished")["model"] == "t@1"

        config, [port] = yaml.safe_load((ROOT / "infra/serve.yaml").read_text()), free_ports(1)
        config |= {"proxy_location": "HeadOnly", "http_options": {"host": "127.0.0.1", "port": port}}
        config["applications"][0]["args"] |= {"lake": lake.root.uri, "gateways": 1}
        (tmp_path / "serve.yaml").write_text(yaml.safe_dump(config))
        nodes.run("serve", "deploy", tmp_path / "serve.yaml", "--address", nodes.url)
        expected = surglake.load_model("t", lake).predict(source / "videos/eye05.mp4").names
        with Client(f"http://127.0.0.1:{port}", "let-me-in") as client:
            retry(stop=stop_after_delay(180), wait=wait_fixed(0.5), reraise=True)(client.models)()
            with client.stream("t") as stream:
                samples = sample_jpegs(source / "videos/eye05.mp4", Sampling())
                assert [stream.push(sample.jpeg, sample.time_s).phase for sample in samples] == list(expected)
        assert httpx.get(f"http://127.0.0.1:{port}/-/healthz").is_success, "KubeRay's probe has no token"
        for title in ("ray::Owner", "ray::KeeperActor"):
            assert sorted(map(node_of, nodes.processes(title))) == ["node1", "node2"], title
        assert "node0" not in {*map(node_of, replicas := nodes.processes("ray::ServeReplica"))} and replicas

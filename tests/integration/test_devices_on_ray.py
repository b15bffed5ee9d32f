"""Which device Ray's workers get, with logical GPUs and pretend cards. Run as a module, it is the driver."""

import json
import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from tests.pretend_cards import environment_with
from tests.ray_nodes import ROOT, RayNodes


def where(_):
    from surglake.devices import choose_device

    device = choose_device()
    cards = os.environ.get("PRETEND_CARDS")
    return device if device == "cpu" else [device, cards, os.environ["CUDA_VISIBLE_DEVICES"]]


def on_workers():
    from surglake_jobs.mapping import ray_map

    found = {"with": list(ray_map(where, [0], use_gpu=True)), "without": list(ray_map(where, [0]))}
    return {**found, "driver has torch": "torch" in sys.modules}


def on_a_mac(lake):
    """Ray takes Apple silicon for one GPU."""
    from surglake_jobs import cluster

    os.environ.update(cluster._EMBEDDED_ENVIRONMENT, RAY_AUTH_TOKEN="0" * 64)  # Ray reads them on import.
    from ray._private.accelerators import NvidiaGPUAcceleratorManager

    from surglake.lake import Lake
    from surglake.training.plan import Request
    from surglake_jobs.train import train

    NvidiaGPUAcceleratorManager.get_current_node_num_accelerators = lambda: 1
    return train(Lake(lake), Request("tcn", "phantom", "new", "tiny", {"epochs": 1})).id


class NotingRun:
    """Stands in for a training run, and notes where it ran."""

    def __init__(self, note):
        self.note = note

    def work(self, rank, size, device, until_epoch, publish):
        self.note.write_text(f"{device} {os.environ.get('PRETEND_CARDS')}")


def on_a_cluster(folder):
    from surglake_jobs.train import Allocation

    found, note = on_workers(), Path(folder) / "note"
    Allocation.of(1).train(NotingRun(note))
    from surglake_jobs.gpus import cluster_gpus
    from surglake_serving.stages.gpu_loans import on_borrowed_gpu

    labels = cluster_gpus().placement["label_selector"]
    analysis = on_borrowed_gpu(0.25, labels, lambda: os.environ["PRETEND_CARDS"], lambda: "cpu")
    return {**found, "train": note.read_text(), "analysis": analysis}


def drive(step, environment, *arguments):
    command = [sys.executable, "-m", "tests.integration.test_devices_on_ray", step, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT, env=os.environ | environment)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1]), done.stderr


def test_the_embedded_ray_hands_out_only_cards_that_work_and_only_to_those_who_reserve_them(tmp_path):
    cards = environment_with("ok,ok,old", tmp_path) | {"CUDA_VISIBLE_DEVICES": "2,1", "RAY_ADDRESS": "local"}
    found, said = drive("on_workers", cards)
    assert found == {"with": [["cuda:0", "ok,ok,old", "1"]], "without": ["cpu"], "driver has torch": False}
    assert said.count("no kernel image") == 1


@pytest.mark.acceptance
def test_a_gpu_that_only_ray_counts_does_not_stop_training(phantom_lake, tmp_path):
    assert drive("on_a_mac", {}, shutil.copytree(phantom_lake.root.path, tmp_path / "lake"))[0] == "new@1"


@pytest.mark.acceptance
def test_work_keeps_off_a_node_whose_card_does_not_work(tmp_path):
    with RayNodes([2, 2], {}, dashboard=False, cards={0: "old,ok,ok", 1: "ok"}) as nodes:
        found, said = drive("on_a_cluster", nodes.joining, tmp_path)
    assert found["with"] == [["cuda:0", "ok", "0"]] and found["without"] == ["cpu"]
    assert found["train"] == "cuda:0 ok"
    assert found["analysis"] == "ok"
    assert said.count("Leaving out a GPU: on 127.0.0.2, CUDA error: no kernel image") == 1


@pytest.mark.acceptance
@pytest.mark.parametrize(
    ("card", "refused", "cause", "device", "notices"),
    [("old", "cuda", "no kernel image", "auto", 1), ("ok", "cuda:0", "Ray picks", "cpu", 0)],
)
def test_a_cluster_tunes_on_its_cpus_if_its_gpu_is_dead_or_unwanted(
    phantom_lake, tmp_path, card, refused, cause, device, notices
):
    lake = shutil.copytree(phantom_lake.root.path, tmp_path / "lake")
    tune = [sys.executable, "-m", "surglake_cli", "tune", "tcn", "--preset", "tiny", "--set", "epochs=1"]
    tune += ["--trials", "1", "--lake", lake, "--json", "--device"]
    with RayNodes([2], {}, dashboard=False, cards={0: card}) as nodes:
        run = partial(subprocess.run, capture_output=True, text=True, env=nodes.joining)
        refusal, done = run([*tune, refused]), run([*tune, device])
    assert refusal.returncode == 2 and cause in refusal.stderr
    assert done.returncode == 0 and done.stderr.count("Using the CPU") == notices, done.stderr
    assert json.loads(done.stdout)["model"] == "tcn-tuned@1"


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))

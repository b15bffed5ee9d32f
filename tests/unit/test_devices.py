"""Choosing the device, on pretend cards."""

import io
import os
import subprocess
import sys
from functools import cache

import numpy as np
import pytest
import torch
import typer
from PIL import Image

import surglake
from surglake import devices
from surglake.devices import choose_device, usable_gpus
from surglake.models import pixels
from surglake.models.gpu_probe import try_cards, try_cards_apart
from surglake_cli.app import app
from surglake_schemas.errors import UsageError
from surglake_schemas.settings.serve import StageSettings
from surglake_serving.stages.gpu_shares import gpu_shares
from tests.pretend_cards import environment_with, give_cards

RUN_NETWORKS = [
    "demo",
    "fit",
    "train",
    "tune",
    "extract",
    "predict",
    "evaluate",
    "explain",
    "quantize",
    "serve",
]
OLD = "CUDA error: no kernel image is available for execution on the device"


@pytest.fixture(autouse=True)
def undecided(monkeypatch):
    monkeypatch.setenv("SURGLAKE_DEVICE", "auto")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(devices, "_usable", {})
    for name in ("_first_device", "_say_once"):
        monkeypatch.setattr(devices, name, cache(getattr(devices, name).__wrapped__))


@pytest.fixture
def cards(monkeypatch):
    def install(names):
        monkeypatch.setenv("PRETEND_CARDS", names)
        monkeypatch.setattr(devices, "why_no_card", lambda: None)
        monkeypatch.setattr(devices, "try_cards_apart", try_cards)
        return give_cards(torch, monkeypatch.setattr)

    return install


def python(code, *arguments, **environment):
    command = [sys.executable, "-c", code, *arguments]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)


@pytest.mark.parametrize(
    ("names", "wanted", "chosen", "tried", "said"),
    [
        ("ok,ok", "auto", "cuda:0", [0], []),
        ("ok,ok", "cuda:1", "cuda:1", [1], []),
        ("ok,ok", "cpu", "cpu", [], []),
        ("old,ok", "auto", "cuda:1", [0, 1], [f"Leaving out a GPU: cuda:0: {OLD}"]),
        ("old,ok", "cuda", "cuda:1", [0, 1], [f"Leaving out a GPU: cuda:0: {OLD}"]),
        ("old", "auto", "cpu", [0], [f"Using the CPU, not a GPU: cuda:0: {OLD}"]),
    ],
)
def test_a_card_is_chosen_only_if_a_kernel_runs_on_it(cards, caplog, names, wanted, chosen, tried, said):
    touched = cards(names)
    assert [choose_device(wanted), choose_device(wanted)] == [chosen, chosen]
    assert (touched, caplog.messages) == (tried, said)


def test_workers_get_every_card_that_works_and_the_reason_is_said_once(cards, caplog):
    cards("old,ok,full,ok")
    assert (choose_device(), usable_gpus(), usable_gpus()) == ("cuda:1", [1, 3], [1, 3])
    assert caplog.messages == [
        f"Leaving out a GPU: cuda:0: {OLD}",
        "Leaving out a GPU: cuda:2: CUDA error: out of memory",
    ]


@pytest.mark.parametrize(
    ("names", "wanted", "cause"),
    [
        ("old", "cuda", "no kernel image"),
        ("ok,old", "cuda:1", "no kernel image"),
        ("ok,ok", "cuda:2", "sees only 2"),
        *(("ok", name, "choose auto, cpu, cuda") for name in ("mps", "gpu", "cuda:", "cuda:-1", "cuda:0,1")),
    ],
)
def test_a_device_that_was_asked_for_never_falls_back(cards, monkeypatch, phantom_lake, names, wanted, cause):
    cards(names)
    with pytest.raises(UsageError, match=cause):
        surglake.load_model("phases", phantom_lake, device=wanted)
    monkeypatch.setenv("SURGLAKE_DEVICE", wanted)
    with pytest.raises(UsageError, match=cause):
        usable_gpus()


@pytest.mark.parametrize("model", ["phases", "graph"])
def test_load_model_keeps_to_the_cpu_when_told(cards, monkeypatch, phantom_lake, model):
    touched = cards("ok")
    monkeypatch.setenv("SURGLAKE_DEVICE", "cuda")
    stream = surglake.load_model(model, phantom_lake, device="cpu").stream()
    assert stream.push(np.zeros((48, 64, 3), np.uint8), 0.0) is not None and not touched


def test_a_driver_that_is_too_old_is_named(cards, monkeypatch, caplog):
    def init():
        raise RuntimeError("The NVIDIA driver on your system is too old (found version 12020).")

    cards("ok")
    monkeypatch.setattr(torch.cuda, "init", init)
    assert choose_device() == "cpu" and "too old (found version 12020)" in caplog.text


def test_a_mac_uses_its_cpu_and_says_so(monkeypatch, caplog):
    monkeypatch.setattr(devices.platform, "system", lambda: "Darwin")
    assert (usable_gpus(), choose_device()) == ([], "cpu")
    assert caplog.messages == ["Using the CPU, not a GPU: a Mac's GPU is not supported"]


def test_with_no_card_deciding_is_silent_and_imports_no_torch():
    code = (
        "import sys, surglake_cli.app; from surglake_jobs.gpus import has_gpu; from surglake import devices;"
        "sys.executable = None; print(has_gpu(), devices.choose_device(), 'torch' in sys.modules)"
    )
    done = python(code, CUDA_VISIBLE_DEVICES="")
    assert (done.stdout, done.stderr) == ("False cpu False\n", "")


def test_a_probe_that_crashes_is_a_fault_of_the_gpu(monkeypatch, tmp_path):
    for name, value in environment_with("crash", tmp_path).items():
        monkeypatch.setenv(name, value)
    assert try_cards_apart() == [(None, "a test kernel crashed (exit code 139)")]


def test_every_command_that_runs_a_network_refuses_a_dead_gpu_before_any_work(cards, monkeypatch, tmp_path):
    cards("old")
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    for command in RUN_NETWORKS:
        with pytest.raises(UsageError, match=f"The device cuda cannot be used: cuda:0: {OLD}"):
            typer.main.get_command(app)([command, "--device", "cuda"], standalone_mode=False)
    assert not list(tmp_path.iterdir())


def test_a_gpu_gets_the_pixels_that_the_cpu_gets(monkeypatch):
    jpegs = []
    for seed, mode in enumerate(["RGB", "L", "CMYK"] * 4):
        noise = np.random.default_rng(seed).integers(0, 255, (30 + seed, 50, 3), np.uint8)
        Image.fromarray(noise).convert(mode).save(file := io.BytesIO(), "JPEG")
        jpegs.append(file.getvalue())
    expected, sent = pixels.decode(jpegs, (24, 32)), []
    monkeypatch.setattr(pixels, "to_device", lambda batch, device: sent.append(str(device)) or batch)
    with torch.inference_mode():
        assert torch.equal(pixels.decode(jpegs, (24, 32), torch.device("cuda:1")), expected)
    assert sent == ["cuda:1"]


def test_native_windows_is_sent_to_wsl2():
    library, command = (
        python(f"import sys; sys.platform = 'win32'; import {module}")
        for module in ("surglake", "surglake_cli.app")
    )
    assert "ImportError: surglake does not run on native Windows" in library.stderr
    assert command.returncode == 1 and command.stderr.startswith("Error: ") and "WSL2" in command.stderr


@pytest.mark.parametrize(
    ("replicas", "gpus", "share"), [(1, 0, 0), (1, 1, 0.25), (4, 1, 0.2), (10, 2, 0.166)]
)
def test_image_stages_share_the_gpus_so_that_every_replica_fits(replicas, gpus, share):
    stages = {
        "features": StageSettings(replicas=replicas),
        "segmentation": StageSettings(gpus=0),
        "tcn": StageSettings(),
        "background": StageSettings(),
    }
    assert gpu_shares(stages, gpus) == {"features": share, "segmentation": 0, "tcn": 0, "background": share}


def test_default_shares_fit_beside_those_that_are_named():
    stages = {"features": StageSettings(replicas=2), "segmentation": StageSettings(gpus=0.7)}
    assert gpu_shares(stages, 1) == {"features": 0.15, "segmentation": 0.7}
    assert gpu_shares(stages | {"segmentation": StageSettings(gpus=1)}, 1)["features"] == 0

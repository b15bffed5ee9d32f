import json
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest
import safetensors.torch
import timm

from surglake_cli.output import next_step
from tests.isolation import isolated, network_counters, outside_attempts
from tests.served import copy_of


def test_help_imports_nothing_heavy():
    heavy = "{'torch', 'ray', 'numpy', 'pyarrow', 'pydantic'}"
    script = f"import sys, surglake, surglake_cli.app; print(sorted({heavy} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


def test_predict_starts_no_ray(phantom_lake, phantom_folder):
    video = next((phantom_folder / "videos").iterdir())
    arguments = ["predict", video, "--model", "phases", "--lake", phantom_lake.root.path]
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "surglake_cli", *arguments], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0 and "torch" in imported and "ray" not in imported


@pytest.mark.parametrize(
    ("arguments", "exit_code", "message"),
    [
        (["predict", "nothing.mp4", "--model", "phases"], 1, "nothing.mp4"),
        (["train", "tcn", "--name", "x", "--dataset", "other"], 2, "datasets: phantom"),
        (["evaluate", "nobody"], 2, "phases@1"),
        (["sql", "from nowhere"], 2, "phase_labels"),
        (["fit", ".", "--name", "x", "--set", "epochs=3"], 2, "tcn.epochs"),
    ],
)
def test_a_mistake_gets_a_message(surglake, phantom_lake, arguments, exit_code, message):
    assert message in surglake(*arguments, "--lake", phantom_lake.root, exit_code=exit_code).stderr


def test_ctrl_c_leaves_no_process_behind(phantom_lake, tmp_path):
    lake = copy_of(phantom_lake, tmp_path)
    arguments = ["train", "tcn", "--name", "endless", "--preset", "tiny", "--set", "epochs=100000"]
    command = [sys.executable, "-m", "surglake_cli", *arguments, "--lake", lake.root.path]
    with subprocess.Popen(
        command,
        env={**os.environ, "RAY_ADDRESS": "local"},  # Otherwise so small a network trains without Ray.
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as job:
        try:
            while not any(
                file.location.name == "checkpoint.safetensors" for file in (lake.root / "runs").walk()
            ):
                assert job.poll() is None, job.stderr.read()
                time.sleep(0.5)
            children = psutil.Process(job.pid).children(recursive=True)
            job.send_signal(signal.SIGINT)
            printed = job.communicate(timeout=90)[1]
        finally:
            job.kill()
    assert job.returncode == 130 and "Traceback" not in printed
    left = psutil.wait_procs(children, timeout=5)[1]
    assert len(children) > 3 and [p.name() for p in left if p.status() != psutil.STATUS_ZOMBIE] == []


def test_two_workers_on_one_machine_call_nobody(phantom_lake, tmp_path):
    copy_of(phantom_lake, tmp_path)
    train = ["surglake", "train", "tcn", "--name", "pair", "--preset", "tiny", "--workers", "2", "--json"]
    command, options = isolated(train, tmp_path)
    assert json.loads(subprocess.check_output(command, **options))["val_score"] > 0.3
    assert outside_attempts(tmp_path) == {}


def test_workers_find_weights_by_a_relative_path(surglake, phantom_lake, tmp_path):
    copy_of(phantom_lake, tmp_path)
    (tmp_path / "weights").mkdir()
    safetensors.torch.save_file(
        timm.create_model("test_resnet").state_dict(), tmp_path / "weights/model.safetensors"
    )
    settings = [f"--set={pair}" for pair in ("weights=weights", "epochs=1", "size_px=32")]
    assert (
        surglake("train", "backbone", "--name", "local", "--preset", "tiny", *settings, "--json")[
            "best_epoch"
        ]
        == 1
    )


@pytest.mark.parametrize("word", ["a = 'b'", "it's $HOME", "'`id`'", "'\\", "'\"", "a b;c"])
def test_the_next_command_reaches_a_shell_as_it_was_meant(word, capsys):
    next_step("lake", word)
    typed = capsys.readouterr().err.removeprefix("Next: surglake ")
    assert subprocess.check_output(["sh", "-c", f"printf %s {typed}"], text=True) == word


def test_int8_calls_nobody(phantom_lake, tmp_path):
    """Whether this small model passes the check does not matter here: both libraries have run by then."""
    copy_of(phantom_lake, tmp_path)
    command, options = isolated(["surglake", "quantize", "phases", "--json"], tmp_path)
    done = subprocess.run(command, **options, capture_output=True)
    assert json.loads(done.stdout)["quantized"] if done.returncode == 0 else "is refused" in str(done.stderr)
    assert network_counters(tmp_path) == {} and not list(tmp_path.glob("**/intel"))

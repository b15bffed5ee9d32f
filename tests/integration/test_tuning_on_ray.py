"""`tune` as a user runs it, on a private Ray."""

import json
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import asdict
from functools import partial

import pytest

from surglake.lake import Lake
from surglake.phantom import PHASE_TOOLS, write_phantom
from surglake.tuning.ablation import Ablation
from surglake.tuning.tables import PAPER_TABLES
from surglake_schemas.tables import TRIALS
from tests.graph_chain import load, rebuild

pytestmark = pytest.mark.acceptance

SMALL = {
    **{kind: {"epochs": 1} for kind in ("backbone", "tcn", "lstm", "gcn")},
    **{part: {"architecture": "test_resnet"} for part in ("alexnet", "alexnet-phases", "resnet50")},
    "segmenter": {"epochs": 1, "min_epoch_frames": 0},
}


@pytest.fixture
def lake(phantom_lake, tmp_path):
    return Lake(shutil.copytree(phantom_lake.root.path, tmp_path / "lake"))


def command(lake, *words):
    return [sys.executable, "-m", "surglake_cli", "tune", *map(str, words), "--lake", lake.root.uri, "--json"]


def tune(lake, *words):
    return json.loads(subprocess.check_output(command(lake, *words)))


def test_a_sweep_stops_poor_trials_and_continues_after_ctrl_c(lake, tmp_path):
    (tmp_path / "space.toml").write_text(
        "epochs = 27\nlearning_rate = { low = 1e-7, high = 1e-2, log = true }"
    )
    words = ["tcn", "--preset", "tiny", "--space", tmp_path / "space.toml", "--trials", 12]

    def ended():
        return [row for row in lake.rows.read(TRIALS).to_pylist() if row["status"] != "running"]

    # A shell's background job ignores SIGINT, and so would its children.
    heeding = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(command(lake, *words), preexec_fn=heeding) as process:
        while len(ended()) < 3:
            assert process.poll() is None
            time.sleep(0.1)
        process.send_signal(signal.SIGINT)
    assert process.returncode != 0
    assert "tcn-tuned" not in lake.models.newest()
    before = [{**row, "model": None} for row in ended()]

    result = tune(lake, *words)
    assert len(result["trials"]) == len(ended()) == 12
    assert all(row in [{**row, "model": None} for row in ended()] for row in before)
    stopped = [trial["epochs"] for trial in result["trials"] if trial["status"] == "stopped"]
    assert stopped and set(stopped) <= {3, 9}
    assert lake.models.get("tcn-tuned").manifest.val_score == result["val_score"]
    assert tune(lake, *words) == result


def test_a_trial_may_have_two_workers(lake):
    result = tune(
        lake, "tcn", "--preset=tiny", "--set=epochs=4", "--min-epochs=2", "--trials=1", "--workers=2"
    )
    assert [(trial["status"], trial["epochs"]) for trial in result["trials"]] == [("finished", 4)]


@pytest.fixture(scope="module")
def paper_lake(tmp_path_factory):
    """Three synthetic surgeries of 16 s, with phases, masks and tools."""
    folder = write_phantom(tmp_path_factory.mktemp("paper") / "phantom", 3, 16, size=(64, 64), fps=1)
    tools = (folder / "labels.csv").read_text().replace("phase", "tool")
    for phase, tool in PHASE_TOOLS.items():
        tools = tools.replace(phase, tool)
    (folder / "tools.csv").write_text(tools)
    return load(Lake(folder.parent / "lake"), folder)


def check_rows(name, rows):
    assert [row["row"] for row in rows] == [row.name for row in PAPER_TABLES[name].rows]
    assert {row["row"] for row in rows if not row["ours"]} <= {"MTRCNet"}
    assert all(0 <= row["ours"]["accuracy"] <= 1 for row in rows if row["ours"])


@pytest.mark.parametrize("name", PAPER_TABLES)
def test_a_paper_table_is_rebuilt_at_a_small_size(paper_lake, name):
    outcomes = rebuild(paper_lake, Ablation(PAPER_TABLES[name], "phantom", "paper", "tiny", SMALL))
    check_rows(name, list(map(asdict, outcomes)))


def test_the_command_rebuilds_a_paper_table_that_has_every_kind_of_row(paper_lake):
    """Its backbone and segmenter are those of the tables above, so only the second seeds are new."""
    pairs = [f"--set={group}.{name}={value}" for group in SMALL for name, value in SMALL[group].items()]
    rows = tune(paper_lake, "gcn", "--table=dsg-4", "--preset=tiny", "--seeds=2", *pairs)["rows"]
    check_rows("dsg-4", rows)
    assert all(len(row["models"]) == 2 and row["seed_sd"] for row in rows)

"""`tune` as a user runs it, on a private Ray."""

import json
import shutil
import signal
import subprocess
import sys
import time

import pytest

from surglake.lake import Lake
from surglake.tuning.tables import PAPER_TABLES
from surglake_schemas.tables import TRIALS

pytestmark = pytest.mark.acceptance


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

    with subprocess.Popen(command(lake, *words)) as process:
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
def paper_lake(phantom_folder, tmp_path_factory):
    lake = Lake(tmp_path_factory.mktemp("paper") / "lake")
    subprocess.run(
        [sys.executable, "-m", "surglake_cli", "ingest", phantom_folder, "--lake", lake.root.uri], check=True
    )
    return lake


@pytest.mark.parametrize("name", PAPER_TABLES)
def test_a_paper_table_is_rebuilt_at_a_small_size(paper_lake, name):
    table = PAPER_TABLES[name]
    small = {
        "backbone": ["epochs=1", "size_px=64", "frozen=true"],
        "segmenter": ["epochs=1", "min_epoch_frames=0"],
        **{kind: ["epochs=2"] for kind in ("tcn", "lstm", "gcn")},
    }
    kinds = {kind for row in table.rows for kind in (row.kind, row.part and row.part.role) if kind}
    pairs = [f"--set={kind}.{pair}" for kind in kinds for pair in small[kind]]
    rows = tune(paper_lake, table.kind, "--table", name, "--preset", "tiny", *pairs)["rows"]
    assert [row["row"] for row in rows] == [row.name for row in table.rows]
    assert {row["row"] for row in rows if not row["ours"]} <= {"MTRCNet", "lstm-tools", "gru-tools"}
    assert all(0 <= row["ours"]["accuracy"] <= 1 for row in rows if row["ours"])

import csv
import json
import re
import shlex
import subprocess
from pathlib import Path

import pytest
from PIL import Image

from tests.tracing import outside_attempts, traced

README = (Path(__file__).parents[2] / "README.md").read_text()


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    command, options = traced(["surglake", "demo", "--json"], folder)
    done = subprocess.run(command, **options, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return folder, done


def test_both_chains_learn_the_phantom(demo):
    results = json.loads(demo[1].stdout)["results"]
    assert [result["model"] for result in results] == ["demo@1", "demo-graph@1"]
    assert all(result["summary"]["accuracy"] > 0.9 for result in results)


def test_the_demo_calls_nobody_and_keeps_quiet(demo):
    folder, done = demo
    assert outside_attempts(folder) == []
    assert [
        line for line in done.stderr.splitlines() if "%" not in line and not line.startswith("Next:")
    ] == []
    assert (
        not (folder / "home" / "ray_bootstrap_config.yaml").exists()
        and not (folder / "home" / ".ray").exists()
    )


def test_the_readmes_commands_run_after_the_demo(demo, surglake):
    folder = demo[0]
    block = re.search(r"```sh\n(source \.venv.*?)```", README, re.DOTALL)[1]
    commands = [
        shlex.split(line, comments=True) for line in block.splitlines() if line.startswith("surglake")
    ]
    for _, *arguments in commands:
        if arguments[0] != "serve":
            assert surglake(*arguments, cwd=folder).stdout
    rows = list(csv.reader((folder / "phases.csv").read_text().splitlines()))
    assert rows[0][:3] == ["time_s", "phase", "confidence"] and len(rows) > 80
    assert Image.open(folder / "why.png").width > 300


def test_a_second_demo_makes_nothing_new(demo, surglake):
    surglake("demo", cwd=demo[0])
    assert {model["version"] for model in surglake("models", "--json", cwd=demo[0])} == {1}
    assert surglake("status", "--json", cwd=demo[0])["next"] == ["serve"]

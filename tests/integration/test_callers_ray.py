"""A notebook's own Ray, before and after a call that needs one."""

import os
import subprocess
import sys

import pytest

from tests.ray_nodes import SAFEGUARDS

NOTEBOOK = """
import os
import ray
import surglake
from ray._private.authentication.authentication_utils import is_token_auth_enabled
from surglake.phantom import write_phantom
from pathlib import Path

def train(name):
    return surglake.train("backbone", name=name, preset="tiny", settings={"epochs": 1, "size_px": 32}).model

surglake.ingest(write_phantom(Path("eyes"), 3, 16, size=(64, 48), fps=1))
surglake.train("backbone", name="trunk", preset="tiny", settings={"epochs": 0, "size_px": 32})

init, had_token = ray.init, []
ray.init = lambda **options: (had_token.append(is_token_auth_enabled()), init(**options))
before = {name: value for name, value in os.environ.items() if name.startswith(("RAY", "HOME"))}
assert train("a") == "a@1" and not ray.is_initialized()
assert before == {name: value for name, value in os.environ.items() if name.startswith(("RAY", "HOME"))}
assert had_token == [True], "Importing Ray first must not open the private one to others"

init(address="local", num_cpus=1, include_dashboard=False)
kept = ray.put("mine")
assert train("b") == "b@1"
assert ray.get(kept) == "mine" and ray.cluster_resources()["CPU"] == 1
try:
    surglake.train("backbone", name="c", preset="tiny", workers=2)
except surglake.SurglakeError as error:
    print(error)
"""


@pytest.mark.acceptance
def test_a_call_leaves_no_ray_behind_and_uses_the_callers(tmp_path):
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")  # Or the notebook's Ray asks where it is.
    environment = {
        **{name: value for name, value in os.environ.items() if not name.startswith("RAY_")},
        **{name: value for name, value in SAFEGUARDS.items() if name.startswith("RAY_USAGE")},
        "HOME": str(tmp_path),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    }
    done = subprocess.run(
        [sys.executable, "-c", NOTEBOOK], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "needs 2 workers with 1 CPU each, which can never fit" in done.stdout

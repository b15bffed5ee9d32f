"""Ray lowers its workers' priority, so that one busy program would make a job many times slower."""

import os
import subprocess
import sys

DRIVER = """
import os
from surglake_jobs.mapping import ray_map

print(*ray_map(lambda _: os.nice(0), [0]))
"""


def test_the_embedded_rays_workers_keep_the_commands_priority():
    environment = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
    done = subprocess.run([sys.executable, "-c", DRIVER], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert int(done.stdout) == os.nice(0)

import json
import subprocess
import sys

import pytest


@pytest.fixture
def surglake(tmp_path):
    """Runs the executable in an empty folder. With --json, the result is parsed."""

    def run(*arguments, exit_code=0, cwd=tmp_path):
        done = subprocess.run(
            [sys.executable, "-m", "surglake_cli", *map(str, arguments)],
            cwd=cwd,
            capture_output=True,
            text=True,
        )
        assert done.returncode == exit_code, done.stderr
        assert "Traceback" not in done.stderr
        return json.loads(done.stdout) if "--json" in arguments else done

    return run

"""A cluster made with `ray start`: each node has a folder of its own, and the image's safeguards."""

import os
import re
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
from tenacity import retry, retry_if_exception_type, stop_after_attempt

from tests.pretend_cards import environment_with
from tests.seaweed import free_ports

ROOT = Path(__file__).parents[1]
SAFEGUARDS = dict(
    re.findall(r"^ENV ((?:RAY|HF)_\w+)=(\S+)$", (ROOT / "infra/Dockerfile").read_text(), re.MULTILINE)
)


class RayNodes:
    """`cpus` has the head's first. `node_environment` is what only the nodes have, such as keys.

    `cards` gives some nodes, by number, pretend cards that they advertise as GPUs.
    """

    def __init__(self, cpus, node_environment, dashboard=True, cards=None, head_options=()):
        self._cards, self._head_options = cards or {}, head_options
        self._cpus, self._dashboard, self._nodes = cpus, dashboard, []
        self._folder = Path(tempfile.mkdtemp(prefix="nodes-", dir="/tmp"))  # Socket paths must be short.
        self._gcs_port, self._dashboard_port = free_ports(2)
        self.address, self.url = f"127.0.0.2:{self._gcs_port}", f"http://127.0.0.1:{self._dashboard_port}"
        self.environment = {
            **{name: value for name, value in os.environ.items() if not name.startswith(("AWS_", "RAY_"))},
            **SAFEGUARDS,
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "HOME": str(self._folder),
            "RAY_AUTH_TOKEN": secrets.token_hex(16),
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Or Ray looks for the machine's outside address.
            "GLOO_SOCKET_IFNAME": "lo",
            # On a busy machine, workers would otherwise starve, and nodes time out as they start.
            "RAY_worker_niceness": "0",
            "RAY_raylet_start_wait_time_s": "400",
            "RAY_worker_register_timeout_seconds": "600",
            "RAY_agent_register_timeout_ms": "400000",
        }
        self.joining = self.environment | {"RAY_ADDRESS": self.address, "SURGLAKE_SHARED_LAKE": "1"}
        self._node_environment = node_environment

    def __enter__(self):
        try:
            head = [f"--port={self._gcs_port}", f"--ray-client-server-port={free_ports(1)[0]}"]
            dashboard = (
                f"--dashboard-port={self._dashboard_port}" if self._dashboard else "--include-dashboard=0"
            )
            self._start(self._cpus[0], "--head", *head, dashboard, *self._head_options)
            for cpus in self._cpus[1:]:
                self.add(cpus)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for process in self.processes():
            with suppress(psutil.Error):
                process.kill()
        for node in self._nodes:
            node.wait()
        shutil.rmtree(self._folder, ignore_errors=True)

    def __len__(self):
        return len(self._nodes)

    @retry(retry=retry_if_exception_type(ChildProcessError), stop=stop_after_attempt(5), reraise=True)
    def add(self, cpus):
        self._start(cpus, f"--address={self.address}")

    def processes(self, title=""):
        """This cluster's own processes whose title starts like this."""
        found = []
        for node in (psutil.Process(node.pid) for node in self._nodes if node.poll() is None):
            for process in (node, *node.children(recursive=True)):
                with suppress(psutil.Error):
                    if "".join(process.cmdline()[:1]).startswith(title):
                        found.append(process)
        return found

    def run(self, *command):
        """A client's command, from the root of the checkout. Returns all that it printed."""
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "cwd": ROOT}
        words, printed = ["timeout", "600", *map(str, command)], ""
        with subprocess.Popen(words, env=self.environment, **options) as process:
            for line in process.stdout:
                print(time.strftime("%X"), line, end="", flush=True)
                printed += line
        assert process.returncode == 0
        return printed

    def _start(self, cpus, *options):
        home = self._folder / f"node{len(self._nodes)}"
        home.mkdir(exist_ok=True)
        (home / "ray_bootstrap_config.yaml").write_text("{}")
        agent_port, first_port = free_ports(1)[0], 11000 + 1000 * len(self._nodes)
        cards = self._cards.get(len(self._nodes))
        command = [
            *(
                "ray",
                "start",
                "--block",
                f"--node-ip-address=127.0.0.{2 + len(self._nodes)}",
                f"--num-cpus={cpus}",
                f"--num-gpus={len(cards.split(',')) if cards else 0}",
            ),
            f"--temp-dir={home}",
            *("--object-store-memory=100000000", f"--dashboard-agent-listen-port={agent_port}"),
            *(f"--min-worker-port={first_port}", f"--max-worker-port={first_port + 999}", *options),
        ]
        environment = {
            **self.environment,
            **self._node_environment,
            **(environment_with(cards, home / "cards") if cards else {}),
            "HOME": str(home),
            "PYTHONUNBUFFERED": "1",
        }
        if self._nodes:  # Joining needs it. Such a node finds its address from the head's, on loopback.
            environment["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "1"
        with (home / "log").open("w") as log:
            self._nodes.append(subprocess.Popen(command, cwd=home, env=environment, stdout=log, stderr=log))
        while "Ray runtime started" not in (printed := (home / "log").read_text()):
            assert self._nodes[-1].poll() is None, printed
            # A raylet gives its agents a fixed time to start, which a busy machine can miss.
            errors = "".join(file.read_text() for file in home.glob("session_latest/logs/raylet.err"))
            if "Check failed" in errors:
                self._nodes[-1].kill()
                self._nodes.pop().wait()
                shutil.rmtree(home, ignore_errors=True)
                raise ChildProcessError(errors)
            time.sleep(0.1)

"""Runs a command as a new user would, with only loopback, and counts its attempts to reach anything else.

The kernel counts them for the namespace. strace could name the addresses, but it can hang as Ray shuts down.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

_COUNTERS = "network-counters.json"
_SCRIPT = f'ip link set lo up && "$@"; code=$?; nstat --ignore --noupdate --json >{_COUNTERS}; exit $code'
_NO_ROUTE = ("IpOutNoRoutes", "Ip6OutNoRoutes")
_NO_LISTENER = ("UdpNoPorts", "Udp6NoPorts")  # The name server may have a loopback address.


def isolated(command, folder, variables=None):
    """The arguments and options for `subprocess`. HOME is new, and no variable asks for quiet."""
    if (
        not (shutil.which("nstat") and shutil.which("unshare"))
        or subprocess.run(["unshare", "--net", "true"]).returncode
    ):
        pytest.skip("This needs iproute2 and the right to make a network namespace")
    (folder / "home").mkdir()
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = {"PATH": path, "HOME": str(folder / "home"), "LANG": "C.UTF-8", **(variables or {})}
    arguments = ["unshare", "--net", "--", "sh", "-c", _SCRIPT, "sh", *command]
    return arguments, {"env": environment, "cwd": folder}


def network_counters(folder):
    """Those that are not zero."""
    return json.loads((folder / _COUNTERS).read_text())["kernel"]


def outside_attempts(folder):
    """The counts of calls to another address, or to a name server."""
    counters = network_counters(folder)
    assert counters, "The command made no network call at all"
    return {name: counters[name] for name in (*_NO_ROUTE, *_NO_LISTENER) if name in counters}

"""Runs a command as a new user would, with only loopback, and records where it tries to connect."""

import ipaddress
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

_NAMESPACE = ["unshare", "--net", "--", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


def traced(command, folder, variables=None):
    """The arguments and options for `subprocess`. HOME is new, and no variable asks for quiet."""
    if (
        not (shutil.which("strace") and shutil.which("unshare"))
        or subprocess.run([*_NAMESPACE, "true"]).returncode
    ):
        pytest.skip("Tracing needs strace, iproute2 and the right to make a network namespace")
    (folder / "home").mkdir()
    calls = "trace=connect,sendto,sendmsg,sendmmsg"
    strace = [
        "strace",
        "-f",
        "-qq",
        "-s0",
        "--seccomp-bpf",
        "-e",
        calls,
        "-e",
        "signal=none",
        "-o",
        folder / "trace",
    ]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = {"PATH": path, "HOME": str(folder / "home"), "LANG": "C.UTF-8", **(variables or {})}
    return [*_NAMESPACE, *strace, *command], {"env": environment, "cwd": folder}


def outside_attempts(folder):
    """Each traced call to another address, or to a name server."""
    calls = [line for line in (folder / "trace").read_text().splitlines() if "sa_family=AF_INET" in line]
    assert calls, "The trace holds no network call at all"

    def leaves(line):
        address = ipaddress.ip_address(re.search(r'(?:inet_addr\(|AF_INET6, )"([^"]+)"', line)[1])
        return not (getattr(address, "ipv4_mapped", None) or address).is_loopback or "htons(53)" in line

    return [line for line in calls if leaves(line)]

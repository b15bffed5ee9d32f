"""Time and peak memory of a piece of work, and the line that a benchmark prints for it."""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from threading import Event
from typing import Any, NamedTuple

import psutil

_POLL_S = 0.1


class Measured(NamedTuple):
    seconds: float
    peak_mb: float
    result: Any

    def scaled(self, factor):
        """For a baseline that is timed on a part of the job."""
        return self._replace(seconds=self.seconds * factor)


def _resident_mb(processes):
    """Pages backed by files, such as the libraries that every process maps, count once."""
    own = shared = 0
    for process in processes:
        with suppress(psutil.Error):
            memory = process.memory_info()
            own, shared = own + memory.rss - memory.shared, max(shared, memory.shared)
    return (own + shared) / 2**20


def measure(work, *arguments, children_only=False):
    """The peak is of this process and all that it has started, together."""
    me, done = psutil.Process(), Event()

    def watch():
        peak = 0
        while True:
            peak = max(peak, _resident_mb(me.children(recursive=True) + ([] if children_only else [me])))
            if done.wait(_POLL_S):
                return peak

    with ThreadPoolExecutor(1) as pool:
        peak, started = pool.submit(watch), time.perf_counter()
        try:
            result = work(*arguments)
            seconds = time.perf_counter() - started
        finally:
            done.set()
    return Measured(seconds, peak.result(), result)


def run(*command):
    """A program's stdout. Its stderr is shown only if it fails."""
    finished = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if finished.returncode:
        raise RuntimeError(f"{command} failed:\n{finished.stderr[-3000:]}")
    return finished.stdout


def surglake(lake, *arguments):
    """The command as a user runs it: the whole process, with the Ray that it starts."""
    command = [sys.executable, "-m", "surglake_cli", *arguments, "--lake", lake.root.uri]
    return measure(run, *command, children_only=True)


def report(row, baseline, ours, note=""):
    print(
        f"{row}: baseline {baseline.seconds:.2f} s, surglake {ours.seconds:.2f} s: "
        f"{baseline.seconds / ours.seconds:.2f}x; peak {ours.peak_mb:.0f} MB" + (f"; {note}" if note else ""),
        flush=True,
    )

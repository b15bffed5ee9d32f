"""A process that runs jobs on a cluster, one after another, so that it imports and connects only once."""

import json
import logging
import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager

from tenacity import retry, stop_after_delay, wait_fixed

HANG_S = float(os.environ.get("SURGLAKE_TEST_HANG_S", 300))
"""Raise it on a crowded machine."""


def until(find):
    """Its first true answer."""

    @retry(stop=stop_after_delay(HANG_S), wait=wait_fixed(0.1), reraise=True)
    def found():
        answer = find()
        assert answer
        return answer

    return found()


class Driver:
    def __init__(self, pool, log):
        self._pool, self._log = pool, log

    def start(self, job, *arguments, **options):
        self._log.write_text("")
        return self._pool.submit(job, *arguments, **options)

    def run(self, job, *arguments, **options):
        return self.start(job, *arguments, **options).result(HANG_S)

    def warnings(self, words=""):
        """Of the latest job: each message, and how long after the job asked for room it came."""
        lines = [json.loads(line) for line in self._log.read_text().splitlines()]
        return [(message, after_s) for message, after_s in lines if words in message]


@contextmanager
def driver_of(nodes, log):
    spawn = multiprocessing.get_context("spawn")
    pool = ProcessPoolExecutor(1, spawn, _join, (nodes.joining, log))
    try:
        yield Driver(pool, log)
    finally:
        for process in pool._processes.values():
            process.kill()
        pool.shutdown()


def _join(environment, log):
    os.environ.clear()
    os.environ.update(environment)
    from surglake_jobs import capacity, cluster

    cluster.connect()
    asked_at, require_room = time.monotonic(), capacity.require_room

    def noting_the_time(*arguments):
        nonlocal asked_at
        asked_at = time.monotonic()
        require_room(*arguments)

    class Handler(logging.Handler):
        def emit(self, record):
            with log.open("a") as file:
                print(json.dumps([record.getMessage(), time.monotonic() - asked_at]), file=file)

    capacity.require_room = noting_the_time
    logging.getLogger("surglake").addHandler(Handler())

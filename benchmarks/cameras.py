"""Rooms that send real 854x480 JPEGs to a server. They share its cores, so they speak bare HTTP."""

import asyncio
import os
import time
from itertools import count, takewhile
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import numpy as np
import uvloop

from tests.served import jpegs_of

JPEGS = jpegs_of(Path(os.environ["SURGLAKE_TEST_DATA"]) / "clips" / "chole-1.mp4")
LIMIT_S, TRIAL_S = 0.5, 8
_MOST_TRIALS = 5


class Camera:
    def __init__(self, stream, next_s=0):
        self._address, self._times_s = urlsplit(stream), count(next_s)

    async def send(self, due_times):
        """Each frame's status, and its delay from when it was due."""
        address, results = self._address, []
        reader, writer = await asyncio.open_connection(address.hostname, address.port)
        for due, time_s in zip(due_times, self._times_s, strict=False):
            await asyncio.sleep(due - time.monotonic())
            jpeg = JPEGS[time_s % len(JPEGS)]
            head = f"POST {address.path}/frames?time_s={time_s} HTTP/1.1\r\nHost: {address.netloc}\r\n"
            writer.write(f"{head}Content-Length: {len(jpeg)}\r\n\r\n".encode() + jpeg)
            reply = (await reader.readuntil(b"\r\n\r\n")).lower()
            await reader.readexactly(int(reply.split(b"content-length:")[1].split()[0]))
            results.append((int(reply.split()[1]), time.monotonic() - due))
        writer.close()
        return results


class Trial(NamedTuple):
    statuses: np.ndarray
    delays_s: np.ndarray

    @property
    def holds(self):
        return np.percentile(self.delays_s, 99) < LIMIT_S and (self.statuses == 200).all()

    def __str__(self):
        p50, p99 = 1000 * np.percentile(self.delays_s, [50, 99])
        failed = (self.statuses != 200).sum()
        latency = f"p50 {p50:.0f} ms, p99 {p99:.0f} ms"
        return f"{latency}, {failed} frames refused" if failed else latency


def _together(cameras, schedules):
    async def send():
        return await asyncio.gather(*map(Camera.send, cameras, schedules))

    return uvloop.run(send())


def trial(cameras, seconds=TRIAL_S):
    """At 1 fps, each from a random moment of the second. The first second is not counted."""
    starts = time.monotonic() + 0.2 + np.random.default_rng(0).random(len(cameras))
    results = _together(cameras, [start + np.arange(seconds + 1) for start in starts])
    return Trial(*np.array([result for own in results for result in own[1:]]).T)


def frames_per_second(cameras, seconds=3):
    """When each camera sends again as soon as it is answered."""
    started = time.monotonic()
    at_once = (takewhile(lambda now: now < started + seconds, iter(time.monotonic, None)) for _ in cameras)
    return sum(map(len, _together(cameras, at_once))) / (time.monotonic() - started)


def medians_ms(cameras, frames=20):
    """They take turns, a frame every 0.2 s, so that none waits for another."""
    due_times = time.monotonic() + 0.2 * np.arange(1, 1 + frames * len(cameras)).reshape(frames, -1).T
    results = np.array(_together(cameras, due_times))
    assert (results[..., 0] == 200).all()
    return 1000 * np.median(results[..., 1], axis=1)


def capacity(first_cameras):
    """The most streams held, to within 4% or one stream. The search starts just under the top rate."""
    trial(first_cameras(8), seconds=1)  # First calls are slow.
    held, failed, streams = 0, np.inf, max(1, round(0.92 * frames_per_second(first_cameras(16))))
    for attempt in range(_MOST_TRIALS):
        outcome = trial(first_cameras(streams))
        print(f"  {streams} streams: {outcome}", flush=True)
        held, failed = (streams, failed) if outcome.holds else (held, streams)
        if failed - held <= max(1, 0.04 * held):
            break
        stride = max(1, round(0.07 * (1 + attempt / 2) * streams))
        streams = (
            held + stride if failed == np.inf else (held + failed) // 2 if held else max(1, failed - stride)
        )
    return held

"""What the tests of the server share."""

import json
import shutil
import subprocess
import time
from functools import cache

import httpx
import pytest
from websockets.sync.client import connect

from surglake import load_model
from surglake.lake import Lake
from surglake.storage import Location
from surglake.video import sample_jpegs
from surglake_schemas.http import FRAME_HEADER
from surglake_schemas.settings.base import Sampling


def copy_of(lake, folder):
    """Without the access log, which grows whenever another test serves the shared lake."""
    return Lake(shutil.copytree(lake.root.path, folder / "lake", ignore=shutil.ignore_patterns("access_log")))


@cache
def jpegs_of(video, fps=1):
    return [sample.jpeg for sample in sample_jpegs(Location.of(video), Sampling(fps=fps))]


@cache
def predicted(lake, model, video):
    return load_model(model, lake).predict(video)


def open_stream(url, model, **fields):
    """The new stream's address."""
    opened = httpx.post(f"{url}/v1/streams", json={"model": model, **fields}, timeout=60)
    return f"{url}/v1/streams/{opened.json()['id']}"


def over_http(stream, frames):
    with httpx.Client(timeout=120) as http:
        return [
            http.post(f"{stream}/frames", params={"time_s": t}, content=image).json() for t, image in frames
        ]


def websocket(stream, **options):
    return connect(f"{stream.replace('http', 'ws', 1)}/frames", **options)


def over_websocket(stream, frames):
    with websocket(stream) as socket:
        return [
            socket.send(FRAME_HEADER.pack(t) + image) or json.loads(socket.recv(120)) for t, image in frames
        ]


def assert_agree(answers, timeline):
    """Other batch sizes round differently in bf16, so the probabilities are only close."""
    assert [answer["frame_index"] for answer in answers] == list(range(len(timeline)))
    same = [answer["phase"] == name for answer, name in zip(answers, timeline.names, strict=True)]
    assert sum(same) >= 0.99 * len(same)
    for answer, row in zip(answers, timeline.probabilities, strict=True):
        assert list(answer["probabilities"].values()) == pytest.approx(row, abs=0.03)


def wait_for(condition, timeout_s=60):
    deadline = time.monotonic() + timeout_s
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


def cut_off(video, target, share=0.45):
    """The first `share` of the video's bytes, in the format that `target` names, under a whole header."""
    index_first = ["-movflags", "+faststart"] if target.suffix == ".mp4" else []
    subprocess.run(["ffmpeg", "-v", "error", "-i", video, "-c", "copy", *index_first, target], check=True)
    whole = target.read_bytes()
    target.write_bytes(whole[: round(share * len(whole))])
    return target

"""`surglake serve` and `surglake stream`, on a real Ray."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
import pytest

from surglake.bundle import WEIGHTS
from surglake.reporting.timelines import timeline_json
from surglake_serving.client import Client
from surglake_serving.loopback import is_loopback
from tests.served import assert_agree, copy_of, jpegs_of, open_stream, over_http, over_websocket, predicted
from tests.server_process import serve_command


def surglake(*arguments):
    return subprocess.run(
        [sys.executable, "-m", "surglake_cli", *map(str, arguments)], capture_output=True, text=True
    )


@pytest.fixture(scope="module")
def video(phantom_folder):
    return phantom_folder / "videos" / "eye05.mp4"


@pytest.fixture(scope="module")
def served_lake(phantom_lake, tmp_path_factory):
    return copy_of(phantom_lake, tmp_path_factory.mktemp("served"))


@pytest.fixture(scope="module")
def server(served_lake):
    with serve_command(served_lake, "--set", "max_queued_frames=8") as running:
        yield running
        family = running.family()
    assert running.process.returncode == 0
    assert not [p for p in psutil.wait_procs(family, timeout=30)[1] if p.status() != psutil.STATUS_ZOMBIE]


@pytest.mark.parametrize("send", [over_http, over_websocket])
@pytest.mark.parametrize("model", ["phases", "graph"])
def test_a_streamed_video_gives_the_phases_of_predict(server, served_lake, video, model, send):
    answers = send(open_stream(server.url, model), enumerate(jpegs_of(video)))
    assert_agree(answers, predicted(served_lake, model, video))


def test_the_stream_command_records_to_the_lake(server, served_lake, video):
    done = surglake(
        "stream",
        video,
        "--model",
        "graph",
        "--server",
        server.url,
        "--speed",
        0,
        "--record-as",
        "a",
        "--json",
    )
    names = predicted(served_lake, "graph", video).names
    assert [sample["phase"] for sample in json.loads(done.stdout)["samples"]] == names
    rows = served_lake.sql("SELECT phase FROM predictions WHERE dataset = 'live' ORDER BY time_s")
    assert rows["phase"].to_pylist() == names


def test_the_background_replica_analyses_and_names_a_bad_upload(server, served_lake, video):
    with Client(server.url) as client:
        assert (
            client.analyse(video, "phases")["segments"]
            == timeline_json(predicted(served_lake, "phases", video))["segments"]
        )
    refused = httpx.post(f"{server.url}/v1/analyses?model=phases", content=b"text")
    assert refused.status_code == 422 and "Traceback" not in refused.text


def test_the_background_replica_answers_the_page(server):
    query = {"dataset": "phantom", "video": "eye05", "model": "phases@1", "time_s": 12}
    assert httpx.get(f"{server.url}/review/api/why", params=query, timeout=60).json()["time_s"] == 12
    missing = httpx.get(f"{server.url}/review/api/why", params=query | {"video": "other"})
    assert missing.status_code == 404 and missing.json()["detail"].startswith("There is no video 'other'")


def test_every_process_listens_on_loopback_only(server):
    sockets = [socket for process in server.family() for socket in process.net_connections()]
    addresses = [socket.laddr.ip for socket in sockets if socket.status == psutil.CONN_LISTEN]
    assert len(addresses) > 10 and all(map(is_loopback, addresses)), addresses


def test_overload_is_refused_cleanly_and_passes(server, video):
    frames = list(enumerate(jpegs_of(video)[:20]))
    streams = [open_stream(server.url, "phases") for _ in range(24)]
    with ThreadPoolExecutor(24) as pool:
        answers = [a for some in pool.map(over_websocket, streams, [frames] * 24) for a in some]
    assert {answer.get("status", 200) for answer in answers} == {200, 429}
    assert all(over_http(stream, [(20, frames[0][1])])[0]["frame_index"] <= 20 for stream in streams)


@pytest.mark.acceptance
def test_a_model_that_cannot_be_loaded_is_named_with_the_cause(phantom_lake, tmp_path):
    lake = copy_of(phantom_lake, tmp_path)
    (lake.models.get("phases").folder / WEIGHTS).write_bytes(b"damaged")
    done = surglake("serve", "--lake", lake.root, "--model", "phases", "--port", 0)
    assert done.returncode == 1 and "phases@1 cannot be loaded" in done.stderr, done.stderr
    assert "cut short or altered" in done.stderr and "Traceback" not in done.stderr


def test_misuse_is_refused_before_ray_starts(server, served_lake):
    port = server.url.rpartition(":")[2]
    for options, code, cause in [
        (["--host", "0.0.0.0"], 2, "SURGLAKE_TOKEN"),
        (["--model", "phases-backbone"], 2, "is a backbone"),
        (["--port", port], 1, "in use"),
        (["--certificate", __file__], 2, "private key"),
    ]:
        done = surglake("serve", "--lake", served_lake.root, *options)
        assert (done.returncode, cause in done.stderr) == (code, True), done.stderr

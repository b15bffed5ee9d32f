"""The routes, the guard and the client, over a real socket, with no Ray."""

import io
import json
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue

import httpx
import numpy as np
import pytest
from PIL import Image
from prometheus_client.parser import text_string_to_metric_families
from websockets.exceptions import ConnectionClosed, InvalidStatus

from surglake.ingestion.hashing import content_hash
from surglake.reporting.timelines import timeline_csv, timeline_json
from surglake.storage import Location
from surglake.video import sample_frames
from surglake_schemas.errors import SurglakeError, UsageError
from surglake_schemas.http import FRAME_HEADER, PhaseChange, Refusal
from surglake_serving.client import Client
from surglake_serving.streams.owner import Streams
from tests.local_server import local_server
from tests.served import (
    assert_agree,
    copy_of,
    jpegs_of,
    open_stream,
    over_http,
    over_websocket,
    predicted,
    wait_for,
    websocket,
)


@pytest.fixture(scope="module")
def video(phantom_folder):
    return phantom_folder / "videos" / "eye05.mp4"


@pytest.fixture(scope="module")
def served_lake(phantom_lake, tmp_path_factory):
    return copy_of(phantom_lake, tmp_path_factory.mktemp("served"))


@pytest.fixture(scope="module")
def url(served_lake):
    with local_server(served_lake, max_body_mb=0.5, max_upload_mb=5, max_pixels=500_000) as address:
        yield address


def png(image):
    image.save(file := io.BytesIO(), "PNG", compress_level=1)
    return file.getvalue()


def test_png_frames_give_the_answers_of_predict(url, served_lake, video):
    frames = [(s.time_s, png(Image.fromarray(s.rgb))) for s in sample_frames(Location.of(video), 1)]
    stream = open_stream(url, "phases")
    assert httpx.get(f"{stream}/frame").status_code == 204
    timeline = predicted(served_lake, "phases", video)
    assert_agree(over_websocket(stream, frames[:9]) + over_http(stream, frames[9:]), timeline)
    assert httpx.get(f"{stream}/frame?reveal=true").content == frames[-1][1]
    assert httpx.get(stream).json()["segments"] == timeline_json(timeline)["segments"]
    assert httpx.delete(stream).status_code == 204
    assert httpx.delete(stream).status_code == httpx.get(stream).status_code == 404


def test_bad_input_is_named_and_leaves_the_stream_as_it_was(url, video):
    jpeg, stream = jpegs_of(video)[0], open_stream(url, "phases")
    over_http(stream, [(0, jpeg)])
    cases = [
        (1, b"", 422, "not an image"),
        (0.5, jpeg[:-99], 422, "truncated"),
        (1, png(Image.new("1", (1000, 1000))), 413, "pixels"),
        (float("nan"), jpeg, 422, "time_s"),
        (40_000, jpeg, 422, "in seconds"),
    ]
    for time_s, image, status, cause in cases:
        response = httpx.post(f"{stream}/frames", params={"time_s": time_s}, content=image)
        [message] = over_websocket(stream, [(time_s, image)])
        assert response.status_code == message["status"] == status
        assert cause in response.json()["detail"] and cause in message["detail"]
    others = [
        (httpx.post(f"{stream}/frames", content=jpeg), 422, "time_s"),
        (httpx.post(f"{stream}/frames?time_s=1", files={"file": jpeg}), 415, "not a form"),
        (httpx.post(f"{stream}/frames?time_s=1", content=bytes(500_001)), 413, "0.5 MB"),
        (httpx.post(f"{stream}/frames?time_s=1", content=iter([bytes(300_000)] * 2)), 413, "0.5 MB"),
        (httpx.get(f"{stream}/explanation"), 422, "only graph models"),
        (httpx.post(f"{url}/v1/streams", json={}), 422, "Name a model"),
        (httpx.post(f"{url}/v1/streams", json={"model": "/etc"}), 404, "phases@1"),
        (httpx.post(f"{url}/v1/graphs?model=phases", content=jpeg), 422, "scene graphs"),
        (httpx.post(f"{url}/v1/analyses?model=phases", content=b"text"), 422, "video"),
        (httpx.post(f"{url}/v1/analyses?model=phases", content=iter([bytes(10**6)] * 6)), 413, "5 MB"),
        (httpx.delete(f"{url}/v1/analyses/%2e%2e"), 422, "not the id of an analysis"),
    ]
    for response, status, cause in others:
        assert (response.status_code, cause in response.json()["detail"]) == (status, True), response.text
    assert over_http(stream, [(1, jpeg)])[0]["frame_index"] == 1


def test_a_websocket_explains_a_text_message_and_closes_with_its_stream(url, video):
    stream = open_stream(url, "phases")
    with websocket(stream) as socket:
        socket.send("hello")
        assert "binary" in json.loads(socket.recv())["detail"]
        httpx.delete(stream)
        socket.send(FRAME_HEADER.pack(0) + jpegs_of(video)[0])
        assert json.loads(socket.recv())["status"] == 404
        with pytest.raises(ConnectionClosed, match="4404"):
            socket.recv()


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "rebound.example"},
        {"Host": "127.0.0.1.example"},
        {"Host": "[bad"},
        {"Origin": "http://pages.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
    ],
)
def test_a_web_page_cannot_reach_the_server(url, headers):
    for path in ("v1/streams", "review/api/datasets", "metrics"):
        assert httpx.get(f"{url}/{path}", headers=headers).status_code == 403
    assert httpx.get(f"{url}/v1/streams", headers={"Origin": url}).status_code == 200


def test_a_web_page_cannot_open_a_websocket(url):
    with (
        pytest.raises(InvalidStatus, match="403"),
        websocket(open_stream(url, "phases"), origin="http://pages.example"),
    ):
        pass


def test_a_token_guards_all_data_and_an_empty_lake_is_served(lake):
    with local_server(lake, token="secret") as url:
        for path in ("v1/models", "v1/streams", "metrics", "review/api/datasets"):
            statuses = [
                httpx.get(
                    f"{url}/{path}", headers={"Authorization": value, "Host": "theatre.example"}
                ).status_code
                for value in ("", "Bearer secre", "Basic secret", "Bearer secret")
            ]
            assert statuses == [401, 401, 401, 200]
        assert all(httpx.get(f"{url}/{path}").status_code == 200 for path in ("", "healthz", "openapi.json"))
        assert httpx.get(f"{url}/docs/assets/%2e%2e/%2e%2e/v1/models").status_code == 404
        with pytest.raises(InvalidStatus), websocket(f"{url}/v1/streams/any"):
            pass
        with Client(url, "secret") as client, pytest.raises(Refusal, match="No model is served"):
            client.stream()


def test_the_docs_load_nothing_from_elsewhere(url):
    page = httpx.get(f"{url}/docs").text
    files = re.findall(r'(?:src|href)="([^"]+)"', page)
    assert len(files) == 3 and all(httpx.get(url + file).status_code == 200 for file in files)
    assert "://" not in page


def test_a_watcher_gets_the_phase_changes_of_predict_as_they_are_decided(url, served_lake, video):
    timeline, seen = predicted(served_lake, "phases", video), SimpleQueue()
    starts = {segment.start_s: segment.name for segment in timeline.segments()}
    assert len(starts) > 2
    with Client(url) as client, ThreadPoolExecutor(1) as pool, client.stream("phases") as stream:
        assert stream.id in [open_one.id for open_one in client.streams()]
        watching = pool.submit(lambda: [seen.put(change) for change in client.resume(stream.id).changes()])
        previous = None
        for time_s, jpeg in enumerate(jpegs_of(video)):
            answer = stream.push(bytearray(jpeg), time_s)
            assert answer.since_s == max(start_s for start_s in starts if start_s <= time_s)
            if time_s in starts:
                expected = PhaseChange(**answer.model_dump(), previous=previous)
                assert (seen.get(timeout=30), answer.phase) == (expected, starts[time_s])
                previous = answer.phase
        late = httpx.get(f"{url}/v1/streams/{stream.id}/changes?after_s=0").json()
        assert [change["time_s"] for change in late] == [*starts][1:]
        with pytest.raises(UsageError, match="uint8 RGB"):
            stream.push(np.zeros((8, 8, 4), np.uint8), 60)
    assert len(watching.result()) == len(starts)


def test_the_pages_slow_questions_stay_off_the_process_that_answers_frames(phantom_lake):
    asked, query = [], {"dataset": "phantom", "video": "eye05", "model": "phases@1", "time_s": 3}
    questions = ["videos", "overview", "compare", "why"]
    with local_server(phantom_lake, before_call=lambda *call: asked.append(call[:3])) as url:
        for question in questions:
            assert httpx.get(f"{url}/review/api/{question}", params=query, timeout=60).json()
    assert asked == [("background", "look_up", question) for question in questions]


def test_graphs_and_explanations(url, video):
    jpegs = jpegs_of(video)
    with Client(url) as client, client.stream("graph") as stream:
        answer = [stream.push(jpeg, time_s) for time_s, jpeg in enumerate(jpegs[:12])][-1]
        assert answer.graph == client.graph(jpegs[11], "graph") and answer.graph.edges
        why = stream.explain()
        assert (why.time_s, why.phase) == (11, answer.phase)
        assert {n.class_name for n in why.nodes if n.seconds_ago == 0} == {
            n.class_name for n in answer.graph.nodes
        }
        assert client.resume(stream.id).push(jpegs[12], 12).frame_index == 12
    families = text_string_to_metric_families(httpx.get(f"{url}/metrics").text)
    counts = {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}
    assert counts["surglake_samples_total", "graph@1"] == 13


def test_an_analysis_equals_predict_and_leaves_no_video(url, served_lake, video):
    timeline, folder = predicted(served_lake, "graph", video), served_lake.root / "analyses"
    sent = httpx.post(f"{url}/v1/analyses?model=graph", content=video.read_bytes(), timeout=60).json()
    assert sent["content_hash"] == content_hash([Location.of(video).stat()])
    address = f"{url}/v1/analyses/{sent['id']}"
    wait_for(lambda: not (folder / sent["id"] / "video").exists())
    assert httpx.get(address).json()["segments"] == timeline_json(timeline)["segments"]
    assert httpx.get(f"{address}/result?format=csv").content.decode() == timeline_csv(timeline)
    assert httpx.delete(address).status_code == 204
    with Client(url) as client:
        assert client.analyse(video, "graph") == timeline_json(timeline)
    wait_for(lambda: not folder.walk())


def test_analyses_are_limited_and_a_new_server_finishes_them(phantom_lake, video, tmp_path):
    lake, stopping = copy_of(phantom_lake, tmp_path), threading.Event()

    def stall(stage, method, *_):
        if method == "analyse":
            stopping.wait(1.5)
            raise ChildProcessError

    with local_server(lake, max_analyses=2, before_call=stall) as url:
        kept, deleted, refused = (
            httpx.post(f"{url}/v1/analyses?model=phases", content=video.read_bytes(), timeout=60)
            for _ in range(3)
        )
        assert refused.status_code == 429
        path = f"/v1/analyses/{kept.json()['id']}"
        assert httpx.get(f"{url}{path}/result").status_code == 409
        httpx.delete(f"{url}/v1/analyses/{deleted.json()['id']}")
        stopping.set()
    with local_server(lake) as url:
        wait_for(lambda: httpx.get(url + path).json()["status"] == "done")
    with local_server(lake, keep_analyses_s=0.2):
        wait_for(lambda: not (lake.root / "analyses").walk())


def test_a_recording_is_in_the_lake_after_closing_expiry_or_shutdown(phantom_lake, video, tmp_path):
    lake, frames = copy_of(phantom_lake, tmp_path), list(enumerate(jpegs_of(video)[:20]))
    with local_server(lake, idle_timeout_s=2, max_streams=2) as url:
        closed = open_stream(url, "phases", record_as="room '1'/..")
        answers = over_http(closed, frames)
        assert httpx.delete(closed).status_code == 204
        assert (
            httpx.post(f"{url}/v1/streams", json={"model": "graph", "record_as": "room '1'/.."}).status_code
            == 409
        )
        with Client(url) as client:
            idle, _ = client.stream("phases", "idle"), client.stream("phases")
            assert httpx.post(f"{url}/v1/streams", json={"model": "phases"}).status_code == 429
            idle.push(frames[0][1], 0)
            wait_for(lambda: httpx.get(f"{url}/v1/streams/{idle.id}").status_code == 404)
            with pytest.raises(Refusal, match="no frame for 2 s"):
                idle.push(frames[1][1], 1)
        over_http(open_stream(url, "phases", record_as="running"), frames[:5])
    rows = lake.sql("SELECT phase, confidence FROM predictions WHERE video_id LIKE 'room%' ORDER BY time_s")
    assert rows.to_pylist() == [{"phase": a["phase"], "confidence": a["confidence"]} for a in answers]
    spans = lake.sql(
        "SELECT video_id, max(end_s) AS s FROM phase_segments WHERE dataset = 'live' GROUP BY ALL"
    )
    assert dict(zip(*spans.to_pydict().values(), strict=True)) == {"room '1'/..": 20, "idle": 1, "running": 5}
    assert lake.dataset().dataset == "phantom"


def test_the_client_is_light_and_says_when_no_server_answers(lake):
    code = "import sys, surglake_serving.client.connection; assert not {'ray', 'torch'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
    with local_server(lake) as url:
        assert httpx.get(f"{url}/v1/models").json() == []
    with Client(url) as client, pytest.raises(SurglakeError, match="Cannot reach"):
        client.models()


def test_schemathesis_finds_no_server_error(phantom_lake, video, tmp_path, monkeypatch):
    changes = Streams.changes
    monkeypatch.setattr(Streams, "changes", lambda *given: changes(*given[:-1], wait_s=0))
    with local_server(copy_of(phantom_lake, tmp_path), models=["graph"]) as url:
        over_http(open_stream(url, "graph"), [(0, jpegs_of(video)[0])])
        command = [sys.executable, "-m", "schemathesis.cli", "run", f"{url}/openapi.json", "--seed=0", "-n15"]
        checks = "not_a_server_error,status_code_conformance,response_schema_conformance"
        done = subprocess.run([*command, "--checks", checks], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0 and "passed" in done.stdout, done.stdout[-4000:] + done.stderr
        assert over_http(open_stream(url, "graph"), [(0, jpegs_of(video)[0])])[0]["accepted"]

"""What the server and its client say: about bad requests, tokens, outages, files and models."""

import json
import logging
import subprocess
import threading
import time

import httpx
import pytest
from typer.testing import CliRunner

from surglake import load_model
from surglake.lake.layout import ANALYSES
from surglake.lake.served import arriving
from surglake.storage import Location
from surglake.upkeep.model_removal import remove_model
from surglake.upkeep.phase_names import rename_phase
from surglake.video import probe
from surglake_cli.app import app
from surglake_schemas.errors import StorageError, SurglakeError
from surglake_schemas.http import Refusal
from surglake_serving.client import Client
from tests.local_server import local_server
from tests.served import copy_of, cut_off, jpegs_of, open_stream, over_http, wait_for


@pytest.fixture(scope="module")
def video(phantom_folder):
    return phantom_folder / "videos" / "eye05.mp4"


@pytest.fixture
def lake(phantom_lake, tmp_path):
    return copy_of(phantom_lake, tmp_path)


@pytest.fixture(scope="module")
def url(phantom_lake, tmp_path_factory):
    with local_server(copy_of(phantom_lake, tmp_path_factory.mktemp("messages"))) as address:
        yield address


LABELS = "PUT /review/api/labels?dataset=phantom&video=eye01"
EDIT = {"author": "Ann", "base_version": 1, "segments": []}


@pytest.mark.parametrize(
    ("route", "body", "message"),
    [
        (LABELS, EDIT | {"author": "  "}, "`author` must not be blank"),
        (
            LABELS,
            EDIT | {"author": "A\tB"},
            "`author` must be one line of text, with no tab or other control",
        ),
        (
            LABELS,
            EDIT | {"segments": [[0, -1, "a", "person"]]},
            "Value 2 of item 1 of `segments` must be at least 0",
        ),
        (LABELS, {"author": "Ann", "segments": 3}, "`base_version` is missing; `segments` must be a list"),
        ("POST /v1/streams", {"room": "x" * 201}, "`room` may have at most 200 characters"),
        ("POST /v1/streams", {"recordAs": "a"}, "`recordAs` is not a field of this request"),
        ("POST /v1/streams", {"record_as": 17}, "`record_as` must be text"),
        ("POST /v1/streams", b'{"model": "phases"}', "The body must be a JSON object, sent with"),
        ("POST /v1/streams/a/frames?time_s=1:30", b"", "`time_s` must be a number"),
        ("GET /v1/streams/a/changes?wait_s=5", b"", "`wait_s` must be at most 4"),
        (f"GET /v1/analyses/{32 * 'a'}/result?format=xls", b"", "`format` must be 'json' or 'csv'"),
        ("GET /v1/rooms", b"", "There is no GET /v1/rooms: /docs lists the routes"),
        ("PUT /v1/streams", b"", "There is no PUT /v1/streams"),
        ("POST /v1/analyses?model=phases", b"", "The upload cannot be read as video: the file is empty"),
        (
            "POST /v1/analyses?model=phases&name=a.pdf",
            b"%PDF",
            "a.pdf cannot be read as video: it is damaged, or is not a video file",
        ),
    ],
)
def test_a_bad_request_is_explained_in_plain_words(url, route, body, message):
    method, path = route.split()
    content = {"content" if isinstance(body, bytes) else "json": body}
    response = httpx.request(method, url + path, **content, timeout=60)
    assert response.is_client_error and response.json()["detail"].startswith(message), response.text


def test_an_mp4_without_its_index_is_called_that(video, tmp_path):
    subprocess.run(
        ["ffmpeg", "-v", "error", "-i", video, "-c", "copy", whole := tmp_path / "a.mp4"], check=True
    )
    whole.write_bytes(whole.read_bytes()[:20_000])
    with pytest.raises(SurglakeError, match=r"a\.mp4 .* broke off before its index was written"):
        probe(Location.of(whole))


def test_a_wrong_or_missing_token_is_named_with_its_variable(phantom_lake, video):
    with local_server(phantom_lake, token="secret") as url:
        for token, problem in [("guess", "did not accept the token"), ("", "needs a token"), ("é", "ASCII")]:
            done = CliRunner().invoke(
                app, ["stream", str(video), "--server", url], env={"SURGLAKE_TOKEN": token}
            )
            assert problem in str(done.exception) and "SURGLAKE_TOKEN" in str(done.exception)
        refused = httpx.get(f"{url}/v1/models", headers={"Authorization": "Bearer guess"})
        said = refused.json()["detail"]
        assert said == "That token is wrong: it is no named token, nor the server's SURGLAKE_TOKEN"


def test_a_lake_outage_is_a_503_that_the_client_waits_out(lake, video, monkeypatch):
    failures, exists = [], Location.exists

    def flaky(location):
        if failures and location.parent.name == "videos":
            raise failures.pop()
        return exists(location)

    monkeypatch.setattr(Location, "exists", flaky)
    with local_server(lake) as url, Client(url) as client:
        failures += [OSError("Host is down")] * 3
        refused = httpx.post(f"{url}/v1/streams", json={"model": "phases", "record_as": "a"}, timeout=60)
        assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
        with client.stream("phases", "a") as stream:
            stream.push(jpegs_of(video)[0], 0)
    assert not failures and lake.videos("live")[0].frame_count == 1


def test_an_outage_delays_an_analysis_and_does_not_fail_it(lake, video, monkeypatch):
    failures = {"inspect": [StorageError("down")], "analyse": [StorageError("down")]}

    def fail_once(stage, method, *_):
        if failures.get(method):
            raise failures[method].pop()

    monkeypatch.setattr("surglake_serving.analyses._OUTAGE_WAIT_S", 0.01)
    with local_server(lake, before_call=fail_once) as url, Client(url) as client:
        assert len(client.analyse(video, "phases")["samples"]) == 64 and not any(failures.values())


@pytest.mark.parametrize("extension", ["mp4", "mkv", "avi"])
def test_a_cut_off_file_is_told_from_a_whole_one(video, tmp_path, extension):
    cut, whole = (Location.of(cut_off(video, tmp_path / f"{n}.{extension}", n / 100)) for n in (45, 100))
    [warning] = probe(cut).warnings("it")
    assert warning.startswith(f"it holds only {probe(cut).duration_s:.1f} s of the 64.0 s that its header")
    assert probe(cut).duration_s < 40 and probe(whole).warnings("it") == []


def test_predict_and_an_analysis_warn_of_a_cut_off_file(url, phantom_lake, video, tmp_path, caplog):
    cut = cut_off(video, tmp_path / "cut.mp4")
    [warning] = load_model("phases", phantom_lake).predict(cut).warnings
    assert warning.startswith("cut.mp4 holds only") and caplog.messages == [f"Warning: {warning}"]
    done = CliRunner().invoke(
        app, ["predict", str(cut), "--model", "phases", "--json", "--lake", phantom_lake.root.uri]
    )
    with Client(url) as client:
        assert client.analyse(cut, "phases")["warnings"] == json.loads(done.stdout)["warnings"] == [warning]
    assert caplog.messages == [f"Warning: {warning}"] * 3


def test_analyses_are_listed_by_file_and_model_and_a_cancelled_one_frees_its_place(lake, video):
    release = threading.Event()

    def upload(name, model):
        return httpx.post(
            f"{url}/v1/analyses",
            params={"model": model, "name": name},
            content=video.read_bytes(),
            timeout=60,
        )

    stall = lambda _, method, *__: method == "analyse" and release.wait(60)  # noqa: E731
    with local_server(lake, max_analyses=2, before_call=stall) as url, Client(url) as client:
        upload("first.mp4", "phases")
        waiting = upload("second.mp4", "phases").json()
        httpx.delete(f"{url}/v1/analyses/{waiting['id']}")
        assert upload("../third.mp4", "graph").status_code == 202
        assert [(a.name, a.model) for a in client.analyses()] == [
            ("../third.mp4", "graph@1"),
            ("first.mp4", "phases@1"),
        ]
        release.set()
        wait_for(lambda: {a.status for a in client.analyses()} == {"done"})


def test_a_new_server_clears_half_an_upload_but_not_one_that_is_arriving(lake):
    broken, other = (lake.root / ANALYSES / (32 * digit) / "video" for digit in "01")
    broken.write_bytes(b"half a surgery")
    with arriving(other), local_server(lake):
        wait_for(lambda: not broken.parent.exists())
    assert other.exists()


def test_silent_s_counts_from_the_last_new_frame(url, video, monkeypatch):
    stream, now = open_stream(url, "phases", room="OR 2"), time.time
    over_http(stream, [(0, jpegs_of(video)[0])])
    monkeypatch.setattr(time, "time", lambda: now() + 57)
    over_http(stream, [(0, jpegs_of(video)[0])])
    [listed] = [found for found in httpx.get(f"{url}/v1/streams").json() if found["room"] == "OR 2"]
    assert 57 < listed["silent_s"] <= httpx.get(stream).json()["silent_s"] < 87
    over_http(stream, [(0.2, jpegs_of(video)[0])])
    assert httpx.get(stream).json()["silent_s"] < 30


def test_the_server_follows_the_live_version_and_logs_each_change(lake, video, caplog, monkeypatch):
    def news():
        return [
            r.message for r in caplog.records if r.levelno >= logging.WARNING and "phases@live" in r.message
        ]

    monkeypatch.setattr("surglake_serving.service.FOLLOW_EVERY_S", 0.05)
    first = lake.models.get("phases")
    lake.models.register(first.manifest.model_copy(update={"fingerprint": "new"}), first.read_weights())
    with local_server(lake, models=["phases"]) as url, Client(url) as client:
        old = client.stream("phases")
        assert old.model == "phases@1" and not news()
        with pytest.raises(Refusal, match="No model 'phases@2'"):
            client.stream("phases@2")
        lake.models.promote("phases@2")
        assert wait_for(news) == ["phases@live is now phases@2, in place of phases@1, for new streams"]
        assert {client.stream(model).model for model in (None, "phases", "phases@live")} == {"phases@2"}
        assert old.push(jpegs_of(video)[0], 0).model == "phases@1" and len(news()) == 1
        old.close()
        remove_model(lake, "phases@1")
        remove_model(lake, "phases@2", force=True)
        assert client.models() == [] and "no longer in the lake" in news()[-1]


@pytest.mark.acceptance
def test_served_models_and_saved_recordings_follow_a_renamed_phase(lake, video):
    jpegs = jpegs_of(video)
    with local_server(lake, models=["graph"]) as url, Client(url) as client:
        room = client.stream(record_as="OR-1")
        old = [room.push(jpeg, time_s) for time_s, jpeg in enumerate(jpegs[:2])][-1]
        before = client.analyse(video)["phases"]
        rename_phase(lake, "phantom", old.phase, "Opening")
        after = ["Opening" if name == old.phase else name for name in before]
        assert client.models()[0].phases == client.analyse(video)["phases"] == after != before
        with client.stream() as new:
            assert new.push(jpegs[0], 0).phase == new.explain().phase == "Opening"
        assert room.detail().phase == old.phase
    with local_server(lake, models=["graph"]) as url, Client(url) as client:
        answer = client.resume(room.id).push(jpegs[2], 2)
        assert (answer.phase, answer.since_s) == ("Opening", old.since_s)

"""Every name that the first release's manual showed still works."""

import inspect
import json
import pkgutil
import re
import shlex
import shutil
import ssl
import struct
import subprocess
import tomllib
from http.server import HTTPServer, SimpleHTTPRequestHandler
from importlib.metadata import metadata
from pathlib import Path
from threading import Thread

import httpx
import numpy as np
import pytest
from typer.main import get_command
from typer.testing import CliRunner
from websockets.sync.client import connect

import surglake
from surglake.evaluation import score
from surglake.evaluation.uncertainty import intervals
from surglake.inference.stream_state import StreamState
from surglake.ingestion import ingest
from surglake.kinds import find_kind
from surglake.kinds.record import Situation
from surglake.readers import read_labels
from surglake.storage import Location, s3
from surglake.video import sample_frames
from surglake_cli.app import app
from surglake_jobs.cluster import check_reachable
from surglake_schemas.errors import SurglakeError
from surglake_schemas.settings.ingest import IngestSettings
from surglake_schemas.settings.serve import ServeSettings, StageSettings
from surglake_serving.client import Client
from surglake_serving.http.accounts import read_token
from surglake_serving.http.gateway import gateway
from tests.local_server import local_server, local_service
from tests.manual import ROOT

NAMES = tomllib.loads(Path(__file__).with_name("names.toml").read_text())
VIDEO = "phantom/videos/eye07.mp4"


def each(section):
    listed = NAMES[section]
    return pytest.mark.parametrize(
        ("name", "members"), [(name, members.split()) for name, members in listed.items()], ids=list(listed)
    )


def listed(name):
    return set(NAMES[name].split())


def settings_of(name):
    steps = {"ingest": IngestSettings, "serve": ServeSettings, "stage": StageSettings}
    return steps.get(name) or find_kind(name).settings


@pytest.fixture
def run(home, monkeypatch):
    """Runs a command beside the released lake."""
    monkeypatch.chdir(home)

    def run(line):
        done = CliRunner().invoke(app, [*shlex.split(line), "--json"], catch_exceptions=False)
        assert done.exit_code == 0, done.output
        return json.loads(done.stdout)

    return run


@each("commands")
def test_commands_and_options(name, members):
    command = get_command(app)
    for word in name.split():
        command = command.commands[word]
    assert set(members) <= {option for parameter in command.params for option in parameter.opts}


@each("words")
def test_the_words_that_commands_take(name, members):
    first, *rest = name.split()
    command = get_command(app).commands[first]
    required = {"fit": ["videos", "--name", "m"], "train": ["--name", "m"]}.get(first, [])
    for word in members:
        assert word in command.make_context(first, [*rest, word, *required]).params.values()


@each("json")
def test_the_fields_that_commands_print(run, name, members):
    printed = run(name)
    for path in members:
        value = printed
        for field in path.split("."):
            value = (value[0] if isinstance(value, list) else value)[field]


def test_the_files_that_commands_write(run, home):
    files = [f"scores.{extension}" for extension in ("html", "md", "tex", "csv", "json")]
    run(f"evaluate phases --export fields --out {' --out '.join(files)}")
    run(f"predict {VIDEO} --model phases --out phases.csv")
    run("models export phases out")
    files += [
        f"out/{part}{file}" for part in ("", "backbone/") for file in ("manifest.json", "weights.safetensors")
    ]
    assert [file for file in files if not (home / file).stat().st_size] == []
    assert (home / "phases.csv").read_text().startswith("time_s,phase,confidence,mode,")
    assert next((home / "fields").rglob("*.txt")).read_text().startswith("Frame\tPhase\n")
    assert listed("manifest") <= json.loads((home / "out/manifest.json").read_text()).keys()


@each("settings")
def test_settings(name, members):
    assert set(members) <= settings_of(name).model_fields.keys()


@each("values")
def test_the_words_that_settings_take(name, members):
    step, setting = name.split(".")
    others = {"architecture": "mask2former"} if setting == "encoder" else {}
    for word in members:
        assert getattr(settings_of(step)(**others, **{setting: word}), setting) == word


@each("presets")
def test_presets(name, members):
    for preset in members:
        assert isinstance(find_kind(name).choose_settings(preset, Situation()), settings_of(name))


@each("tables")
def test_tables_views_and_columns(lake, name, members):
    assert set(members) <= set(lake.sql(f"FROM {name}").column_names)


def test_extras_and_make_targets():
    assert listed("extras") <= set(metadata("surglake").get_all("Provides-Extra"))
    assert listed("make") <= set(re.findall(r"^(\w+):", (ROOT / "Makefile").read_text(), re.MULTILINE))


@each("python")
def test_python_names(name, members):
    parameters = inspect.signature(pkgutil.resolve_name(name)).parameters
    assert [parameter for parameter in parameters if parameter in members] == members


@pytest.mark.parametrize("protocol", NAMES["protocols"].split())
def test_protocols_and_scores(protocol):
    phases = {
        "cholec80-relaxed": "Preparation CalotTriangleDissection ClippingCutting GallbladderDissection "
        "GallbladderPackaging CleaningCoagulation GallbladderRetraction"
    }.get(protocol, "Idle A B")
    truths = {"a": np.repeat([0, 1, 2], 30), "b": np.repeat([0, 1, 2], 20)}
    scores = score(truths, truths, phases.split(), protocol=protocol, fps=1.0)
    assert scores.summary["jaccard"] == 1 and "jaccard" in intervals([scores])
    assert len(scores.per_video) == 2 and scores.per_phase and np.trace(scores.confusion) == 150


def test_the_names_of_scores(run):
    assert listed("scores") <= run("evaluate phases")["summary"].keys()


def test_the_attributes_of_what_python_returns(home, monkeypatch):
    monkeypatch.chdir(home)
    assert read_labels(Location.of("phantom")).videos["eye07"].labels.phases
    report = ingest(surglake.Lake("other"), Location.of("phantom"), None, IngestSettings(fps=2))
    assert (len(report.added), list(report.failed), list(report.warnings)) == (8, [], [])

    model = surglake.load_model("phases@2")
    timeline = model.predict(VIDEO)
    assert len(timeline.times_s) == len(timeline.confidence) == len(timeline.probabilities)
    assert timeline.segments()
    stream, phases = model.stream(), []
    for _, time_s, frame in sample_frames(Location.of(VIDEO), fps=1):
        answer = stream.push(frame, time_s=time_s)
        phases.append(answer.phase)
        stream = model.stream(StreamState.from_bytes(stream.state.to_bytes()))
    assert phases == timeline.names and 0 < answer.confidence <= 1


def test_routes_and_their_bodies(lake):
    document = gateway(*local_service(lake), token=None).openapi()
    routes = {
        f"{method.upper()} {re.sub('{.*?}', '{}', path)}": {p["name"] for p in route.get("parameters", [])}
        for path, methods in document["paths"].items()
        for method, route in methods.items()
    }
    for route, parameters in NAMES["routes"].items():
        assert set(parameters.split()) <= routes[route], route
    for body, fields in NAMES["bodies"].items():
        assert set(fields.split()) <= document["components"]["schemas"][body]["properties"].keys(), body


def test_the_pages_and_the_websocket(released):
    [jpeg] = released.sql("SELECT jpeg FROM frames LIMIT 1")["jpeg"].to_pylist()
    with local_server(released) as url, httpx.Client(base_url=url) as http:
        assert [http.get(page).status_code for page in ("/", "/docs")] == [200, 200]
        assert "detail" in http.get("/v1/streams/absent").json()
        stream_id = http.post("/v1/streams", json={"model": "phases"}).json()["id"]
        with connect(f"{url.replace('http', 'ws')}/v1/streams/{stream_id}/frames") as socket:
            socket.send(struct.pack(">d", 0) + jpeg)
            assert set(NAMES["bodies"]["FrameAnswer"].split()) <= json.loads(socket.recv()).keys()
            socket.send(struct.pack(">d", 1) + b"no image")
            assert {"detail", "status"} <= json.loads(socket.recv()).keys()


def test_a_clients_stream(released):
    frames = list(sample_frames(released.root.parent / VIDEO, fps=1))
    with (
        local_server(released) as url,
        Client(url) as client,
        client.stream("graph", record_as="a") as stream,
    ):
        answers = [stream.push(frame, time_s) for _, time_s, frame in frames]
        [room] = [stream for stream in client.streams() if stream.record_as == "a"]
        change = next(iter(client.resume(room.id).changes()))
        assert (change.time_s, change.previous, change.phase) == (0, None, answers[0].phase)
        assert stream.detail() and stream.explain()


def test_the_variable_that_names_the_lake(run, home, monkeypatch):
    monkeypatch.setenv("SURGLAKE_LAKE", str((home / "lake").rename(home / "moved")))
    assert len(run("sql 'FROM videos'")) == len(surglake.Lake().sql("FROM videos")) == 7


def test_the_variables_of_a_cluster(lake, monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", "auto")
    with pytest.raises(SurglakeError, match="cannot see the local folder"):
        check_reachable(lake)
    monkeypatch.setenv("SURGLAKE_SHARED_LAKE", "1")
    check_reachable(lake)


def test_the_variable_that_holds_the_token(lake, monkeypatch):
    monkeypatch.setenv("SURGLAKE_TOKEN", "let-me-in")
    with local_server(lake, token=read_token()) as url, Client(url) as client:
        assert client.models() == [] and httpx.get(f"{url}/v1/models").status_code == 401


@pytest.mark.skipif(not shutil.which("openssl"), reason="Making a certificate needs openssl")
def test_the_variable_that_names_a_certificate(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=room -keyout key.pem -out room.pem"
    subprocess.run([*make.split(), "-addext", "subjectAltName=IP:127.0.0.1"], check=True, capture_output=True)
    (tmp_path / "v1").mkdir()
    (tmp_path / "v1/models").write_text("[]")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("room.pem", "key.pem")
    monkeypatch.setenv("SSL_CERT_FILE", "room.pem")
    with HTTPServer(("127.0.0.1", 0), SimpleHTTPRequestHandler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        Thread(target=server.handle_request, daemon=True).start()
        with Client(f"https://127.0.0.1:{server.server_port}", patience_s=0) as client:
            assert client.models() == []


@pytest.mark.parametrize("endpoint_variable", ["AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"])
def test_the_variables_of_a_store(endpoint_variable, tmp_path, monkeypatch):
    """Nothing is sent. `tests/integration/test_s3.py` tries AWS_PROFILE, and these on a real store."""
    monkeypatch.setattr(s3.Bucket, "_greet", lambda _: {})
    variables = {
        endpoint_variable: ("aws_endpoint_url", "http://127.0.0.1:8333"),
        "AWS_ACCESS_KEY_ID": ("aws_access_key_id", "key"),
        "AWS_SECRET_ACCESS_KEY": ("aws_secret_access_key", "secret"),
        "AWS_DEFAULT_REGION": ("aws_region", "eu-central-1"),
        "AWS_CA_BUNDLE": ("certificate_path", str(tmp_path / "authority.pem")),
    }
    for variable, (_, value) in variables.items():
        monkeypatch.setenv(variable, value)
    assert dict(variables.values()).items() <= s3.Bucket("surgery").delta_options().items()

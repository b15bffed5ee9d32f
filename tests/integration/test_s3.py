"""A lake on a real SeaweedFS. Instance metadata and AWS itself are played by stand-ins."""

import json
import pickle
import subprocess
import sys
import threading
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from botocore.credentials import RefreshableCredentials
from torch.utils.data import DataLoader

from surglake import FrameDataset
from surglake.ingestion import ingest
from surglake.lake import Lake
from surglake.storage import Location, s3
from surglake.training.plan import Request, make_plan
from surglake.training.runs import Run
from surglake_schemas.errors import SurglakeError, UsageError
from surglake_schemas.records import Video
from surglake_schemas.settings.ingest import IngestSettings
from tests.numbered_videos import write_video
from tests.scored_lake import add_videos
from tests.seaweed import BUCKET, Seaweed, free_ports, upload


@contextmanager
def stand_in(answer):
    """A server on loopback. `answer(path)` gives a 200's body. Yields its address and the paths asked."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(answer(self.path).encode())

        do_PUT = do_DELETE = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", asked
        server.shutdown()


@pytest.fixture
def metadata(no_aws_settings, monkeypatch):
    """Offers an instance role whose keys are about to expire, and change at every request."""

    def answer(path):
        expiry = (datetime.now(UTC) + timedelta(minutes=5)).strftime("%Y-%m-%dT%H:%M:%SZ")
        keys = {
            "AccessKeyId": f"role-{len(asked)}",
            "SecretAccessKey": "s",
            "Token": "t",
            "Expiration": expiry,
        }
        return json.dumps(keys) if path.endswith("/ward") else "ward"

    with stand_in(answer) as (address, asked):
        monkeypatch.setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", address)
        monkeypatch.delenv("AWS_EC2_METADATA_DISABLED")
        yield asked


def test_a_lake_on_s3_equals_one_on_disk_and_holds_no_secret(seaweed, s3_folder, lake, tmp_path):
    for number, name in enumerate(["a b", "ü+%20", "c"]):
        write_video(tmp_path / f"d/{name}.mp4", 30, first=100 * number)
    labels = "".join(f"{name},0,3,Open\n{name},3,6,Close\n" for name in ["a b", "ü+%20", "c"])
    (tmp_path / "d/labels.csv").write_text(f"video,start,end,phase\n{labels}", "utf-8")
    remote = Lake(f"{s3_folder}/my lake+ü")
    ingest(lake, Location.of(tmp_path / "d"), None, IngestSettings())
    source = upload(tmp_path / "d", f"{s3_folder}/d")
    assert len(ingest(remote, source, None, IngestSettings()).added) == 3
    assert len(ingest(remote, source, None, IngestSettings()).unchanged) == 3
    for query in ("FROM frames", "SELECT video_id, content_hash, split FROM videos", "FROM phase_durations"):
        assert remote.sql(f"{query} ORDER BY ALL").equals(lake.sql(f"{query} ORDER BY ALL"))

    run = Run.of(
        remote, make_plan(remote, Request("backbone", "d", "b", "tiny", {"epochs": 2, "size_px": 32}))
    )
    run.work(until_epoch=1)
    written = [file.location.read_bytes() for file in remote.root.walk()]
    assert run.finish(remote, Run.work).id == "b@1"
    written += [file.location.read_bytes() for file in remote.root.walk()]
    written.append(pickle.dumps([remote, run, remote.frames("d"), remote.root.bucket]))
    assert not [content for content in written if seaweed.secret_key.encode() in content]
    assert not (remote.root / "runs").walk()


def test_a_profile_file_is_enough_and_instance_metadata_is_not_asked(
    seaweed, metadata, tmp_path, monkeypatch
):
    write_video(tmp_path / "d/a.mp4", 10)
    (tmp_path / "aws-config").write_text(
        f"[profile ward]\nendpoint_url={seaweed.endpoint}\ndefaults_mode=auto\n"
    )
    monkeypatch.setenv("AWS_PROFILE", "ward")
    lake = seaweed.new_folder()
    with pytest.raises(SurglakeError, match=f"no credentials for {seaweed.endpoint}"):
        Lake(lake).videos()

    keys = f"aws_access_key_id={seaweed.access_key}\naws_secret_access_key={seaweed.secret_key}\n"
    (tmp_path / "aws-credentials").write_text(f"[ward]\n{keys}")
    for command in (["ingest", tmp_path / "d"], ["sql", "SELECT count(jpeg) AS n FROM frames"]):
        words = [sys.executable, "-m", "surglake_cli", *command, "--lake", lake, "--json", "--verbose"]
        done = subprocess.run(words, capture_output=True, text=True, check=True)
        assert seaweed.secret_key not in done.stdout + done.stderr
    assert (json.loads(done.stdout), metadata) == ([{"n": 2}], [])


def test_on_aws_an_instance_role_and_the_buckets_own_region_are_used(metadata, monkeypatch):
    monkeypatch.setattr(s3.Bucket, "_greet", lambda _: {"x-amz-bucket-region": "eu-central-1"})
    first, second = (s3.bucket("recordings").delta_options() for _ in range(2))
    assert first["aws_endpoint_url"] == "https://s3.eu-central-1.amazonaws.com"
    assert (first["aws_region"], first["aws_session_token"]) == ("eu-central-1", "t")
    assert first["aws_access_key_id"].startswith("role-")
    assert second["aws_access_key_id"] != first["aws_access_key_id"]


def test_open_tables_and_files_take_up_renewed_keys(seaweed, s3_folder):
    def keys():
        expiry = datetime.now(UTC) + timedelta(minutes=5)
        return {
            "access_key": access_key,
            "secret_key": secret,
            "token": None,
            "expiry_time": expiry.isoformat(),
        }

    access_key, secret, lake = seaweed.access_key, seaweed.secret_key, Lake(s3_folder)
    lake.root.bucket._credentials = RefreshableCredentials.create_from_metadata(keys(), keys, "test")
    lake.save_videos([Video("d", "a")])
    (lake.root / "file").write_bytes(b"0123")
    file = (lake.root / "file").open()
    assert file.read(1) == b"0"

    secret = "wrong"  # Only a handle that still had the old keys would go on working.
    with pytest.raises(SurglakeError, match="ACCESS_DENIED"):
        lake.videos()
    with pytest.raises(OSError, match="ACCESS_DENIED"):
        file.read(1)
    secret = seaweed.secret_key
    assert (len(lake.videos()), file.read(1), file.size(), file.read()) == (1, b"1", 4, b"23")


def test_a_store_that_ignores_conditional_puts_is_refused(s3_folder, monkeypatch):
    with stand_in(lambda path: "<ListBucketResult/>") as (address, asked):
        monkeypatch.setenv("AWS_ENDPOINT_URL", address)
        with pytest.raises(SurglakeError, match="does not honour If-None-Match"):
            Lake(s3_folder).save_videos([Video("d", "a")])
    assert not [path for path in asked if "_delta_log" in path]


@pytest.mark.parametrize(
    ("bucket", "setting", "value", "message"),
    [
        ("absent", "AWS_REGION", "us-east-1", "has no bucket 'absent'"),
        (BUCKET, "AWS_SECRET_ACCESS_KEY", "wrong", "refused a request .* signature"),
        (BUCKET, "AWS_ENDPOINT_URL", "http://127.0.0.1:{}", "does not answer"),
        (BUCKET, "AWS_ENDPOINT_URL", "127.0.0.1", "Invalid endpoint"),
        (BUCKET, "AWS_PROFILE", "absent", r"profile \(absent\) could not be found"),
    ],
)
def test_what_is_wrong_with_the_store_is_named(s3_folder, monkeypatch, bucket, setting, value, message):
    monkeypatch.setenv(setting, value.format(*free_ports(1)))
    with pytest.raises(SurglakeError, match=message):
        Lake(f"s3://{bucket}/lake").videos()


@pytest.mark.acceptance
def test_a_private_certificate_authority_is_trusted_only_when_named(s3_folder, tmp_path, monkeypatch):
    def certify(name, *options):
        new = f"openssl req -x509 -newkey rsa:2048 -nodes -subj /CN={name} -keyout {name}.key -out {name}.pem"
        subprocess.run([*new.split(), *options], cwd=tmp_path, check=True, capture_output=True)

    certify("authority")
    extensions = ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"]
    certify("store", "-CA", "authority.pem", "-CAkey", "authority.key", *extensions)
    [port] = free_ports(1)
    flags = [f"-s3.port.https={port}", "-s3.cert.file=../store.pem", "-s3.key.file=../store.key"]
    with Seaweed(tmp_path / "store", *flags) as store:
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", store.secret_key)
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"https://127.0.0.1:{port}")
        lake = Lake(store.new_folder())
        with pytest.raises(SurglakeError, match="AWS_CA_BUNDLE"):
            lake.videos()
        monkeypatch.setenv("AWS_CA_BUNDLE", str(tmp_path / "authority.pem"))
        lake.save_videos([Video("d", "a")])
        assert len(lake.sql("FROM videos")) == 1


def test_an_address_is_tidied_and_may_hold_no_keys():
    assert Location.of("S3://bucket//a/b/") == Location("s3://bucket/a/b")
    assert (Location.of("s3://bucket").prefix, Location.of("s3://bucket/a").prefix) == ("", "a/")
    with pytest.raises(UsageError) as refusal:
        Location.of("s3://key:hunter2@bucket/lake")
    assert "hunter2" not in str(refusal.value)


@pytest.mark.acceptance
def test_forked_workers_read_frames_on_connections_of_their_own(s3_folder):
    lake = Lake(s3_folder)
    add_videos(lake, {"a": "train", "b": "train"}, length=40)
    frames = FrameDataset(lake)
    alone = [int(item["image"].sum()) for item in frames]
    assert [int(item["image"].sum()) for item in DataLoader(frames, num_workers=2, timeout=60)] == alone

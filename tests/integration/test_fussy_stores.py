"""What proxies, AWS and other stores demand, played by a stand-in in front of a real SeaweedFS."""

import os
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from botocore.credentials import RefreshableCredentials

from surglake.lake import Lake
from surglake.storage import Location, s3, upload
from surglake_schemas.errors import StorageError
from surglake_schemas.records import Video
from surglake_schemas.tables import VIDEOS
from tests.fussy_store import in_front_of
from tests.seaweed import BUCKET

CLIENTS = {"boto3", "arrow", "delta-rs"}
LARGE = bytes(range(256)) * 44_000


@pytest.fixture(autouse=True)
def _small_parts_and_no_proxy(monkeypatch):
    monkeypatch.setattr(upload, "PART_BYTES", 5 * 2**20)
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


def use(folder):
    lake = Lake(folder)
    lake.save_videos([Video("d", "a")])
    lake.log(VIDEOS).checkpoint()
    assert lake.sql("SELECT video_id FROM videos").to_pylist() == [{"video_id": "a"}]


@pytest.mark.parametrize(
    ("variable", "exempt", "through"),
    [("HTTP_PROXY", "", CLIENTS), ("HTTP_PROXY", "{}", set()), ("ALL_PROXY", "", set())],
)
def test_all_clients_use_the_proxy_or_none(seaweed, s3_folder, monkeypatch, variable, exempt, through):
    with in_front_of(seaweed) as (proxy, seen):
        monkeypatch.setenv(variable, proxy.replace("//", "//ward:a%40b@"))
        monkeypatch.setenv("NO_PROXY", exempt.format(seaweed.endpoint.removeprefix("http://")))
        use(s3_folder)
    assert {request.client for request in seen} == through
    assert all(request.headers["Proxy-Authorization"] == "Basic d2FyZDphQGI=" for request in seen)


def has_new_checksum(request):
    return any(
        name.lower().startswith(("x-amz-checksum-sha", "x-amz-checksum-crc")) for name in request.headers
    )


def knows_no_new_checksums(request):
    chunked = "aws-chunked" in request.headers.get("Content-Encoding", "") or request.headers["x-amz-trailer"]
    return (501, "NotImplemented") if chunked or has_new_checksum(request) else None


def has_object_lock(request):
    is_bare = not (request.headers["Content-MD5"] or has_new_checksum(request))
    return (400, "InvalidRequest") if request.method == "PUT" and is_bare else None


@pytest.mark.parametrize("refusal", [knows_no_new_checksums, has_object_lock])
def test_writes_carry_the_checksum_that_the_store_wants(seaweed, s3_folder, monkeypatch, refusal):
    with in_front_of(seaweed, refusal) as (address, _):
        monkeypatch.setenv("AWS_ENDPOINT_URL", address)
        use(s3_folder)
        for content in (b"", LARGE):
            (file := Location.of(s3_folder) / "file").write_bytes(content)
            assert file.read_bytes() == content


def test_every_client_outlasts_more_refusals_than_it_would_by_itself(seaweed, s3_folder, monkeypatch):
    refused = Counter()

    def slow_down(request):
        refused[request.client] += 1
        return (503, "SlowDown") if refused[request.client] <= 5 else None

    with in_front_of(seaweed, slow_down) as (address, _):
        monkeypatch.setenv("AWS_ENDPOINT_URL", address)
        monkeypatch.setattr(s3, "_LONGEST_PAUSE_S", 0.01)
        use(s3_folder)
    assert refused.keys() == CLIENTS


@pytest.mark.acceptance
@pytest.mark.parametrize("is_server", [False, True])
def test_a_job_outlasts_a_minute_of_throttling_and_a_server_says_so(
    seaweed, s3_folder, monkeypatch, is_server
):
    until = 0
    with in_front_of(seaweed, lambda _: time.monotonic() < until and (503, "SlowDown")) as (address, seen):
        monkeypatch.setenv("AWS_ENDPOINT_URL", address)
        use(s3_folder)
        log, file = Lake(s3_folder).log(VIDEOS), Location.of(s3_folder) / "file"
        file.write_bytes(b"kept")
        version = log.version()
        if is_server:
            s3.give_up_quickly()
        seen.clear()
        until = time.monotonic() + 60
        with ThreadPoolExecutor(32) as pool:
            writes = [pool.submit((file.parent / str(n)).write_bytes, b"new") for n in range(15)]
            reads = [pool.submit(file.read_bytes) for _ in range(15)]
            opened = pool.submit(lambda: log.open().version())
    assert {request.client for request in seen} == CLIENTS
    if is_server:
        assert time.monotonic() < until - 45 and all(call.exception() for call in (*writes, *reads, opened))
    else:
        assert [call.result() for call in (*writes, *reads, opened)] == [None] * 15 + [b"kept"] * 15 + [
            version
        ]


def test_a_write_goes_on_with_renewed_keys(seaweed, s3_folder):
    def keys():
        expiry = (datetime.now(UTC) + timedelta(minutes=5)).isoformat()
        pair = {"access_key": seaweed.access_key, "secret_key": secret}
        return {**pair, "token": None, "expiry_time": expiry}

    file, secret = Location.of(s3_folder) / "file", seaweed.secret_key
    bucket = file.bucket
    bucket._client._request_signer._credentials = RefreshableCredentials.create_from_metadata(
        keys(), keys, ""
    )
    secret = "expired"  # A writer that kept the keys it was opened with would fail.
    with file.create() as opened:
        opened.write(LARGE[:10])
        secret = seaweed.secret_key
        opened.write(LARGE[10:])
    assert file.read_bytes() == LARGE
    with pytest.raises(StorageError, match="signature"), file.create() as opened:
        opened.write(LARGE)
        secret = "expired"


@pytest.mark.parametrize("content", [b"half", LARGE], ids=["small", "large"])
def test_a_write_that_breaks_off_leaves_the_old_file_and_no_parts(seaweed, s3_folder, content):
    (file := Location.of(s3_folder) / "file").write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt), file.create() as opened:
        opened.write(content)
        raise KeyboardInterrupt
    assert file.read_bytes() == b"old"
    assert not seaweed.client.list_multipart_uploads(Bucket=BUCKET, Prefix=file.parent.prefix).get("Uploads")

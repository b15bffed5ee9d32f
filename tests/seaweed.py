"""A real S3 server, on loopback."""

import json
import secrets
import shutil
import socket
import subprocess
from contextlib import ExitStack
from pathlib import Path

import boto3
from botocore.config import Config
from tenacity import retry, stop_after_delay, wait_fixed

from surglake.storage import Location

WEED = shutil.which("weed") or shutil.which("weed", path=Path(__file__).parents[1] / ".tools" / "bin")
BUCKET = "hospital"
MISSING = "SeaweedFS is not installed: micromamba create -p .tools -c conda-forge seaweedfs"


def free_ports(count):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [opened.getsockname()[1] for opened in sockets]


def upload(folder, address):
    target = Location.of(address)
    for file in Location.of(folder).walk():
        (target / Path(file.location.path).relative_to(folder).as_posix()).write_bytes(
            file.location.read_bytes()
        )
    return target


class Seaweed:
    """`with Seaweed(folder) as server`. It can be killed and started again on the same data and ports."""

    def __init__(self, folder, *flags):
        self.folder = Path(folder)
        self.access_key, self.secret_key = "surglake-test", secrets.token_hex(16)
        names = [
            f"{part}.port{grpc}" for part in ("master", "volume", "filer", "s3") for grpc in ("", ".grpc")
        ]
        self._ports = ports = dict(zip(names, free_ports(len(names)), strict=True))
        self.endpoint = f"http://127.0.0.1:{ports['s3.port']}"
        keys = {"accessKey": self.access_key, "secretKey": self.secret_key}
        identity = {"name": "test", "credentials": [keys], "actions": ["Admin", "Read", "Write", "List"]}
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        self._command = [
            *(WEED, "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"),
            *("-master.peers=none", "-master.volumeSizeLimitMB=1000", "-volume.max=1000"),
            *("-volume.minFreeSpace=0", "-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"),
            *("-s3", "-s3.config=s3.json", "-s3.port.iceberg=0"),
            *(f"-{name}={port}" for name, port in ports.items()),
            *flags,
        ]
        self.environment = {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ACCESS_KEY_ID": self.access_key,
            "AWS_SECRET_ACCESS_KEY": self.secret_key,
        }
        self.client = boto3.Session(self.access_key, self.secret_key, region_name="us-east-1").client(
            "s3",
            endpoint_url=self.endpoint,
            config=Config(retries={"total_max_attempts": 1}, read_timeout=30),
        )

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        with (self.folder / "log").open("ab") as log:
            environment = {"WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"}  # It would read the AWS variables too.
            self._process = subprocess.Popen(
                self._command, cwd=self.folder, stdout=log, stderr=log, env=environment
            )
        try:
            self._wait_until_writable()
        except BaseException:
            self.kill()
            raise

    def kill(self):
        self._process.kill()
        self._process.wait()
        for port in self._ports.values():
            for left_over in Path("/tmp").glob(f"seaweedfs-*-{port}.sock"):
                left_over.unlink()

    def new_folder(self):
        """An `s3://` address."""
        return f"s3://{BUCKET}/{secrets.token_hex(4)}"

    @retry(stop=stop_after_delay(90), wait=wait_fixed(0.1), reraise=True)
    def _wait_until_writable(self):
        if not any(bucket["Name"] == BUCKET for bucket in self.client.list_buckets()["Buckets"]):
            self.client.create_bucket(Bucket=BUCKET)
        self.client.put_object(Bucket=BUCKET, Key="ready", Body=b"ready")

"""Jobs and a server on an S3 lake, with only loopback. Run as a module, this file does that work."""

import subprocess
import sys
from pathlib import Path

import pytest

from surglake.lake import Lake
from surglake.phantom import write_phantom
from surglake.video import sample_jpegs
from surglake_schemas.settings.base import Sampling
from surglake_serving.client import Client
from tests.isolation import isolated, outside_attempts
from tests.seaweed import MISSING, WEED, Seaweed, upload
from tests.server_process import serve_command


def work(store):
    """The home holds only an AWS profile."""
    (profile := Path.home() / ".aws").mkdir()
    keys = f"aws_access_key_id={store.access_key}\naws_secret_access_key={store.secret_key}"
    (profile / "credentials").write_text(f"[default]\n{keys}\n")
    (profile / "config").write_text(f"[default]\nendpoint_url={store.endpoint}\n")
    folder = write_phantom(
        Path("eyes").absolute(), videos=3, duration_s=20, size=(128, 96), mask_every_s=None
    )
    lake, source = Lake(store.new_folder()), upload(folder, f"{store.new_folder()}/eyes")

    def run(*words):
        subprocess.run(["surglake", *words, "--lake", lake.root.uri], check=True)

    run("fit", source.uri, "--name=m", "--preset=tiny", "--set=backbone.epochs=0", "--set=tcn.epochs=2")
    run("tune", "tcn", "--preset=tiny", "--set=epochs=1", "--trials=1")
    with (
        serve_command(lake, "--model=m") as server,
        Client(server.url) as client,
        client.stream("m") as stream,
    ):
        samples = sample_jpegs(source / "videos/eye03.mp4", Sampling())
        assert all(stream.push(sample.jpeg, sample.time_s).phase for sample in samples)
    run("erase", "eye01", "--yes")


@pytest.mark.acceptance
@pytest.mark.skipif(not WEED, reason=MISSING)
def test_nothing_but_loopback_is_addressed(tmp_path):
    command = [sys.executable, "-m", "tests.integration.test_s3_stays_inside"]
    arguments, options = isolated(command, tmp_path, {"PYTHONPATH": str(Path(__file__).parents[2])})
    subprocess.run(arguments, check=True, **options)
    assert outside_attempts(tmp_path) == {}


if __name__ == "__main__":
    with Seaweed("store") as started:
        work(started)

import os

import pytest

from surglake.storage import s3
from tests.browser import chromium
from tests.seaweed import MISSING, WEED, Seaweed


@pytest.fixture(scope="module")
def browser():
    with chromium() as opened:
        yield opened


@pytest.fixture(scope="session")
def seaweed(tmp_path_factory):
    if WEED is None:
        pytest.skip(MISSING)
    with Seaweed(tmp_path_factory.mktemp("seaweed")) as server:
        yield server


@pytest.fixture
def no_aws_settings(monkeypatch, tmp_path):
    """Whoever runs the tests may have an account of their own."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "aws-config"))
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "aws-credentials"))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setattr(s3, "_patience", s3._OF_A_JOB)  # An earlier test may have run a server here.
    s3._bucket_of_process.cache_clear()
    yield
    s3._bucket_of_process.cache_clear()


@pytest.fixture
def s3_folder(seaweed, no_aws_settings, monkeypatch):
    """An empty `s3://` folder. The keys reach subprocesses, but not a Ray that is already up."""
    for name, value in seaweed.environment.items():
        monkeypatch.setenv(name, value)
    return seaweed.new_folder()

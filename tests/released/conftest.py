import tarfile
from pathlib import Path

import pytest
import torch

from surglake import Lake


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    with tarfile.open(Path(__file__).with_name("format-1.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


@pytest.fixture
def released(home):
    return Lake(home / "lake")

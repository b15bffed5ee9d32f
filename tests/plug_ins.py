"""Packages that add kinds of model, installed into a folder of their own."""

import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from torch import nn

from surglake.kinds import EncoderSettings, Kind, registry

EXAMPLE = Path(__file__).parents[1] / "examples/transformer"


def pip_install(package, target):
    """Really, but with no network, and not into the environment that runs the tests."""
    options = ["--quiet", "--no-index", "--no-deps", "--no-build-isolation", "--disable-pip-version-check"]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", *options, "--target", target, package], check=True
    )
    return target


def offer(folder, package, **kinds):
    """What pip leaves for a package with these entry points."""
    (about := folder / f"{package}-1.dist-info").mkdir(parents=True)
    (about / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1\n")
    entries = "".join(f"{name} = {target}\n" for name, target in kinds.items())
    (about / "entry_points.txt").write_text(f"[{registry.GROUP}]\n{entries}")
    return folder


@contextmanager
def installed(folder):
    """For this process and those that it starts. Afterwards the package is as if uninstalled."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "path", [str(folder), *sys.path])
        patch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
        try:
            yield
        finally:
            registry._plug_in.cache_clear()


class SmallEncoder(nn.Sequential):
    feature_width, pixel_mean, pixel_std = 32, (0.5, 0.5, 0.5), (0.25, 0.25, 0.25)

    def __init__(self, settings, pretrained):
        super().__init__(nn.Conv2d(3, 8, 5, 4), nn.ReLU(), nn.AdaptiveAvgPool2d(2), nn.Flatten())


SMALL_ENCODER = Kind(task="encoder", settings=EncoderSettings, build=SmallEncoder)

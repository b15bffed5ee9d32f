"""`kill -9` at random points of a job on a cluster and a bucket. A rerun must end where a clean run does."""

import json
import random
import subprocess
import sys
import time
from contextlib import suppress
from functools import cache

import psutil
import pyarrow as pa
import pytest
import safetensors.numpy
import torch

from surglake.extraction.features import extract_features
from surglake.ingestion import ingest
from surglake.lake import Lake
from surglake.lake.samples import matrix
from surglake.storage import Location
from surglake.training.plan import Request, make_plan
from surglake.training.runs import Run, train
from surglake_schemas.errors import SurglakeError
from surglake_schemas.settings.ingest import IngestSettings
from surglake_schemas.tables import FEATURES, FRAMES, TABLES
from tests.numbered_videos import write_cases, write_scenes
from tests.ray_nodes import RayNodes
from tests.seaweed import BUCKET, upload

pytestmark = pytest.mark.acceptance

VIDEOS, SAMPLES = 20, 1000
BACKBONE = {"epochs": 0, "size_px": 32}
TCN = Request("tcn", "d", "t", "tecno", {"epochs": 25, "layers": 3, "stages": 1})
KILLS = {"worker": 3, "driver": 2, "store": 2}
"""For each step: 21 in all."""
_TIMES = {"ingested_at", "labelled_at", "saved_at", "created_at", "happened_at"}
_TIMES |= {"folder", "manifest", "table_versions", "event"}


@pytest.fixture(scope="module")
def source_folder(tmp_path_factory):
    folder = write_cases(tmp_path_factory.mktemp("source"), VIDEOS, SAMPLES, fps=1)
    for seed in range(VIDEOS):  # Videos of the same footage would all share one split.
        write_scenes(folder / f"v{seed}.mp4", seed, SAMPLES, fps=1, width=128, scene_s=10)
    return folder


@pytest.fixture(scope="module")
def nodes(seaweed):
    with RayNodes([2], seaweed.environment, dashboard=False) as started:
        yield started


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    """`clean(step, source)` gives a lake on disk before the step, and after an unbroken run of it."""

    @cache
    def lakes(step, source):
        before, after = (Lake(tmp_path_factory.mktemp(step)) for _ in range(2))
        if step == "extract":
            ingest(before, source, "d", IngestSettings(fps=0.25))
            train(before, make_plan(before, Request("backbone", "d", "b", "tiny", BACKBONE)))
        elif step == "train":
            before = lakes("extract", source)[1]
        upload(before.root.path, after.root)
        if step == "ingest":
            ingest(after, source, "d", IngestSettings())
        elif step == "extract":
            extract_features(after, "d", after.models.get("b"))
        else:
            train(after, make_plan(after, TCN))
        return before, after

    return lakes


@pytest.mark.parametrize("victim", KILLS)
@pytest.mark.parametrize("step", ["ingest", "extract", "train"])
def test_kills_lose_and_repeat_nothing(step, victim, seaweed, s3_folder, nodes, source_folder, clean):
    source = Location(f"s3://{BUCKET}/recordings")
    if not source.exists():
        upload(source_folder, source)
    before, after = clean(step, source)
    lake = Lake(upload(before.root.path, s3_folder))
    job = Job(step, lake, source, {**nodes.environment, **seaweed.environment, "RAY_ADDRESS": nodes.address})

    dice, committed = random.Random(f"{step} {victim}"), set()
    for _ in range(KILLS[victim]):
        job.run_until(dice.randint(1, 4))
        time.sleep(dice.uniform(0, 0.2))
        assert job.process.poll() is None, "The job ended before the kill"
        if victim == "worker":
            while not (busy := nodes.processes("ray::RayTrainWorker" if step == "train" else "ray::Map")):
                assert job.process.poll() is None
            with suppress(psutil.NoSuchProcess):
                dice.choice(busy).kill()
        elif victim == "driver":
            job.process.kill()
            job.process.wait()
        else:
            seaweed.kill()
            time.sleep(dice.uniform(0, 8))
            seaweed.start()
        committed |= job.committed()
    if victim == "worker":
        assert job.finish() == 0, "The job must get over a dead worker by itself"
    if job.finish() != 0:
        job.start()
        assert job.finish() == 0

    assert committed <= job.committed(), "A finished video was done again"
    assert job.epochs == sorted(job.epochs), "A finished epoch was done again"
    for table in TABLES.values():
        columns = ", ".join(name for name in table.schema.names if name not in _TIMES)
        order = ", ".join(
            n
            for n in ("video_id", "frame_index", "start_s", "model", "epoch", "metric")
            if n in table.schema.names
        )
        query = f"SELECT {columns} FROM {table.name} ORDER BY {order or 1}"
        assert_same(Lake(s3_folder).sql(query), after.sql(query))


def assert_same(found, expected):
    """Sums may be split over other threads, so floats need only be close."""
    assert len(found) == len(expected)
    for name in expected.column_names if len(expected) else ():
        if name == "vector":
            torch.testing.assert_close(matrix(found[name]), matrix(expected[name]), rtol=0.02, atol=1e-4)
        elif expected[name].type == pa.float64():
            assert found[name].to_pylist() == pytest.approx(expected[name].to_pylist(), abs=0.01)
        else:
            assert found[name].equals(expected[name]), name


class Job:
    """A command, watched through the lake."""

    def __init__(self, step, lake, source, environment):
        settings = [f"--set={name}={value}" for name, value in TCN.overrides.items()]
        words = {
            "ingest": ["ingest", source.uri, "--dataset", "d"],
            "extract": ["extract", "features"],
            "train": ["train", "tcn", "--name", "t", "--preset", "tecno", *settings],
        }
        self._command = [sys.executable, "-m", "surglake_cli", *words[step], "--lake", lake.root.uri]
        self._lake, self._environment, self._table = (
            lake,
            environment,
            FRAMES if step == "ingest" else FEATURES,
        )
        self._run = Run.of(lake, make_plan(lake, TCN)) if step == "train" else None
        self.process, self.epochs = None, [0]

    def start(self):
        self.process = subprocess.Popen(self._command, env=self._environment)

    def run_until(self, more):
        """Return once it has written `more` files, or epochs, beyond those there now."""
        goal = self._progress() + more
        while self._progress() < goal:
            if self.process is None or self.process.poll() is not None:
                assert self.process is None or self.process.returncode, "The job ended before the kill"
                self.start()
            time.sleep(0.05)

    def finish(self):
        while self.process.poll() is None:
            self._progress()
            time.sleep(0.1)
        return self.process.returncode

    def committed(self):
        return {file.path for file in self._lake.log(self._table).files()}

    def _progress(self):
        if self._run is None:
            files = (self._lake.root / self._table.name).walk()
            return sum(file.location.suffix == ".parquet" for file in files)
        with suppress(OSError, SurglakeError, safetensors.SafetensorError):  # Not there, or being replaced.
            saved = safetensors.numpy.load((self._run.folder / "checkpoint.safetensors").read_bytes())
            self.epochs.append(len(json.loads(saved["notes/json"].tobytes())["history"]))
        return self.epochs[-1]

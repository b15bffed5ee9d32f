"""Segments that a model made teach nothing until a person confirms them."""

import shutil

import numpy as np
import pytest
import torch

from surglake.lake import Lake
from surglake.status import lake_status
from surglake.timeline import UNLABELLED
from surglake.training.plan import Request, make_plan
from surglake.training.worker_group import WorkerGroup
from surglake_schemas.records import Interval


@pytest.fixture
def lake(phantom_lake, tmp_path):
    return Lake(shutil.copytree(phantom_lake.root.path, tmp_path / "lake"))


def plan(lake, kind, **overrides):
    return make_plan(lake, Request(kind, "phantom", "new", "tiny", overrides))


def relabel(lake, video_id, *segments):
    phase = lake.dataset("phantom").phases[0]
    intervals = [Interval(start_s, end_s, phase, origin) for start_s, end_s, origin in segments]
    lake.labels.correct("phantom", video_id, intervals, "someone", lake.labels.version("phantom", video_id))


def targets_learnt(planned):
    task = planned.make_task(WorkerGroup(torch.device("cpu")))
    if planned.manifest.role == "backbone":
        targets = task.train.phases
    elif planned.manifest.is_graph_model:
        targets = [task.targets]
    else:
        targets = [video.targets for video in task.videos if video.source.video.split == "train"]
    return int((np.concatenate(targets) != UNLABELLED).sum())


@pytest.mark.parametrize("kind", ["backbone", "tcn", "lstm", "gcn"])
def test_only_confirmed_segments_are_targets_unless_asked(lake, kind):
    first, *others = lake.videos("phantom", "train")
    relabel(lake, first.video_id, (0, 30, "model"))
    for video in others:
        relabel(lake, video.video_id, (0, 7, "person"), (7, 30, "model"))
    assert targets_learnt(plan(lake, kind)) == 7 * len(others)
    assert targets_learnt(plan(lake, kind, learn_unconfirmed=True)) == 30 * (len(others) + 1)


def test_unconfirmed_segments_make_no_model_stale(lake):
    def is_stale(model):
        return bool(next(found.stale for found in lake_status(lake).models if found.model == model.id))

    video_id = lake.videos("phantom", "train")[0].video_id
    relabel(lake, video_id, (0, 7, "person"), (7, 30, "model"))
    default = lake.models.register(plan(lake, "backbone").manifest, b"")
    asked = plan(lake, "backbone", learn_unconfirmed=True).manifest
    released = asked.model_copy(update={"name": "released", "settings": default.manifest.settings})
    released = lake.models.register(released, b"")
    asked = lake.models.register(asked.model_copy(update={"name": "asked"}), b"")
    assert "learn_unconfirmed" not in default.manifest.settings
    assert not any(map(is_stale, (default, asked, released)))

    relabel(lake, video_id, (0, 7, "person"), (7, 40, "model"))
    assert (is_stale(default), is_stale(asked)) == (False, True)
    assert plan(lake, "backbone").manifest.fingerprint == default.manifest.fingerprint
    relabel(lake, video_id, (0, 7, "person"), (7, 40, "person"))
    assert is_stale(default)

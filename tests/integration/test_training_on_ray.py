import json
from pathlib import Path

import pytest

from surglake.training.plan import Request, make_plan
from surglake.training.runs import Run
from surglake_jobs.cluster import connect, leaving_ray_as_found
from surglake_jobs.train import on_ray
from tests.served import copy_of


@pytest.mark.acceptance
def test_two_workers_grow_their_batch_and_tell_ray_of_their_epochs(phantom_lake, tmp_path, monkeypatch):
    lake, reported = copy_of(phantom_lake, tmp_path), {}
    settings = {"epochs": 2, "size_px": 64, "batch_size": 2, "auto_batch": True}
    run = Run.of(lake, make_plan(lake, Request("backbone", "phantom", "new", "tiny", settings)))
    with leaving_ray_as_found():
        connect()
        from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

        def fit(trainer, real=DataParallelTrainer.fit):
            result = real(trainer)
            address = json.loads(Path(result.checkpoint.path, "address.json").read_text())
            reported.update(
                result.metrics, history=run.progress()[1], is_there=Path(address["uri"]).is_file()
            )

        monkeypatch.setattr(DataParallelTrainer, "fit", fit)
        bundle = run.finish(lake, lambda run: on_ray(run, 2))
    assert bundle.manifest.batch_size == 4 and reported["is_there"] and reported["epoch"] == 2
    assert reported["train_loss"] == reported["history"][1]["train_loss"]

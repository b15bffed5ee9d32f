"""Two processes that train as a group, against one. Run as a module, this file is one of the two."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.distributed as dist

from surglake.lake import Lake
from surglake.training.data_parallel import distributed
from surglake.training.loop import ImageTask, fit
from surglake.training.plan import Request, make_plan
from surglake.training.worker_group import WorkerGroup

CPU = torch.device("cpu")
_STILL = {"rotation_degrees": 0, "scale": 0, "colour": 0}
# Odd batches, three training videos and one for validation: nothing divides by two.
SETTINGS = {
    "backbone": {**_STILL, "shift": 0, "batch_size": 7, "size_px": 32},
    "segmenter": {**_STILL, "flip": False, "batch_size": 7, "min_epoch_frames": 0, "short_side_px": 64},
    "tcn": {"calibrate": False, "judge_footage": False, "remaining_time": False},
    "gcn": {"batch_size": 7, "calibrate": False, "judge_footage": False},
}


def task_of(lake, kind, group):
    plan = make_plan(lake, Request(kind, "phantom", "new", "tiny", {**SETTINGS[kind], "epochs": 1}))
    torch.manual_seed(0)
    task = plan.make_task(group)
    task.dtype = torch.float32
    return task, plan.settings


def gradients(task):
    return torch.cat([p.grad.flatten() for p in task.model.parameters() if p.grad is not None])


def one_worker_of_two(folder, lake, rank):
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{folder}/meeting", rank=rank, world_size=2)
    group, found = WorkerGroup(CPU, rank, 2), {}
    for kind in SETTINGS:
        task, settings = task_of(lake, kind, group)
        batches = list(task.batches(np.random.default_rng(0)))
        task.model.eval()  # Batch norm and dropout aside.
        uses_ddp = isinstance(task, ImageTask)
        loss_of = distributed(task.model, task.loss, group) if uses_ddp else task.loss
        loss, weight = loss_of(batches[0])
        loss.backward()
        if not uses_ddp:
            group.average_gradients(list(task.model.parameters()), weight)
        with torch.no_grad():
            counts = group.sum(task.validate())
        found[kind] = {"batches": batches, "gradients": gradients(task), "counts": counts, "ddp": uses_ddp}
        del loss_of, loss  # A model can be in only one DDP at a time.
        fit(task, settings, group)
        found[kind]["weights"] = task.model.state_dict()
    Path(f"{folder}/{rank}").write_bytes(pickle.dumps(found))


@pytest.fixture(scope="module")
def workers(phantom_lake, tmp_path_factory):
    folder = tmp_path_factory.mktemp("workers")
    command = [sys.executable, __file__, folder, phantom_lake.root.uri]
    on_loopback = {**os.environ, "GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}
    processes = [subprocess.Popen([*command, rank], env=on_loopback) for rank in "01"]
    try:
        assert [process.wait(300) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
    return [pickle.loads((folder / rank).read_bytes()) for rank in "01"]


@pytest.mark.parametrize("kind", SETTINGS)
def test_two_workers_compute_what_one_does(kind, workers, phantom_lake):
    first, second = (worker[kind] for worker in workers)
    assert first["ddp"] == (kind in ("backbone", "segmenter"))
    task, _ = task_of(phantom_lake, kind, WorkerGroup(CPU))
    epoch = list(task.batches(np.random.default_rng(0)))
    task.model.eval()
    shares = [first["batches"][0], second["batches"][0]]
    if kind == "gcn":
        loss, _ = task.loss(epoch[0])
    elif kind == "backbone":
        loss, _ = task.loss(type(epoch[0])(*map(torch.cat, zip(*shares, strict=True))))
    elif kind == "segmenter":
        loss, _ = task.loss(tuple(map(torch.cat, zip(*shares, strict=True))))
    else:  # A TCN's batch is a video.
        losses = [task.loss(share) for share in shares]
        loss = sum(value * weight for value, weight in losses) / sum(weight for _, weight in losses)
    loss.backward()
    assert gradients(task).abs().max() > 1e-3
    assert torch.equal(first["gradients"], second["gradients"])
    torch.testing.assert_close(first["gradients"], gradients(task), rtol=1e-3, atol=1e-5)

    assert sum(len(b[1]) for b in (*first["batches"], *second["batches"])) == sum(len(b[1]) for b in epoch)
    with torch.no_grad():
        alone = task.validate()
    labelled = (lambda counts: counts.sum(1)) if kind == "segmenter" else (lambda counts: counts[:, 1])
    assert torch.equal(labelled(first["counts"]), labelled(alone))
    torch.testing.assert_close(first["weights"], second["weights"], rtol=0, atol=0)


if __name__ == "__main__":
    one_worker_of_two(sys.argv[1], Lake(sys.argv[2]), int(sys.argv[3]))

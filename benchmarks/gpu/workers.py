"""Two workers with DDP and SyncBatchNorm, against the CPU with the whole batch."""

import os
import tempfile
from pathlib import Path

import torch
import torch.distributed as dist

from benchmarks.gpu import made_up
from benchmarks.gpu.bench import CPU, Bench, exact_fp32, gradients
from benchmarks.gpu.training import mask_loss
from surglake.models.pixels import decode
from surglake.training.data_parallel import distributed
from surglake.training.worker_group import WorkerGroup

_FRAMES, _SIZE = 7, (64, 96)
"""The workers' parts are unequal."""


def _case(device):
    """On a CPU each worker has a batch norm of its own, so there its statistics are held still."""
    torch.manual_seed(0)
    model, _ = made_up.segmenter(Bench(CPU, is_tiny=True), "light")
    model.to(memory_format=torch.channels_last).train(device.type == "cuda")
    return model, decode(made_up.jpegs(_FRAMES), _SIZE), made_up.masks(_FRAMES, _SIZE)


def _work(rank, devices, backend, folder):
    group = WorkerGroup(devices[rank], rank, 2)
    if group.device.type == "cuda":
        torch.cuda.set_device(group.device)
    os.environ.update(GLOO_SOCKET_IFNAME="lo", NCCL_SOCKET_IFNAME="lo")
    dist.init_process_group(backend, f"file://{folder}/meeting", rank=rank, world_size=2)
    model, *batch = _case(group.device)
    pixels, masks = (group.share(tensor).to(group.device) for tensor in batch)

    def loss(_):
        return mask_loss(model, pixels, masks, group.sum) * _FRAMES / len(masks), len(masks)

    with exact_fp32():
        loss_of = distributed(model.to(group.device), loss, group)
        loss_of(None)[0].backward()
    torch.save(gradients(model), Path(folder, str(rank)))
    dist.destroy_process_group()


def two_workers(bench):
    """NCCL needs two cards. With one, both workers use it and talk through gloo."""
    devices, backend = [bench.device] * 2, "gloo"
    if bench.device.type == "cuda" and (cards := torch.cuda.device_count()) > 1:
        devices[1], backend = torch.device("cuda", (bench.device.index + 1) % cards), "nccl"
    model, pixels, masks = _case(bench.device)
    mask_loss(model, pixels, masks).backward()
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(_work, (devices, backend, folder), nprocs=2)
        for rank in range(2):
            found = torch.load(Path(folder, str(rank)))
            bench.check_close(
                f"worker {rank + 1} of 2 over {backend}, gradients", found, gradients(model), 0.01
            )

"""What runs on each of Ray Train's workers, and how they find each other."""

import json
import os
import sys
from functools import partial
from pathlib import Path
from typing import Any

import ray.train
from ray.train.backend import Backend, BackendConfig

from surglake.heap import keep_freed_memory
from surglake.training.runs import History, Run


class _OneMachine(Backend):
    share_cuda_visible_devices = True
    """NCCL takes the direct path only between cards that both workers can see."""


class _OneMachineConfig(BackendConfig):
    @property
    def backend_cls(self) -> type[Backend]:
        return _OneMachine


def backend_for(across_nodes: bool) -> Any:
    """Torch's TCP rendezvous listens on every interface and asks a name server about its peers.

    Only workers on several machines need it. On one, they meet in a file.
    """
    if not across_nodes:
        return _OneMachineConfig()
    from ray.train.torch import TorchConfig

    return TorchConfig()


def work(run: Run, cpus: int, until_epoch: int | None, meeting: str) -> None:
    import ray.train.torch
    import torch

    keep_freed_memory()
    torch.set_num_threads(cpus)
    context, device = ray.train.get_context(), ray.train.torch.get_device()
    rank, size = context.get_world_rank(), context.get_world_size()
    if size > 1 and not torch.distributed.is_initialized():
        loopback = "lo0" if sys.platform == "darwin" else "lo"
        os.environ.update(GLOO_SOCKET_IFNAME=loopback, NCCL_SOCKET_IFNAME=loopback)
        if device.type == "cuda":
            torch.cuda.set_device(device)
        backend = "nccl" if device.type == "cuda" else "gloo"
        torch.distributed.init_process_group(backend, meeting, rank=rank, world_size=size)
    run.work(rank, size, str(device), until_epoch, partial(_report, run))


def _report(run: Run, history: History) -> None:
    """Ray's checkpoint only names the one in the lake. Weights stay where an erasure can reach them."""
    context, checkpoint = ray.train.get_context(), None
    name = f"epoch-{len(history)}"
    if context.get_world_rank() == 0:
        folder = Path(context.get_storage().experiment_fs_path, name)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "address.json").write_text(json.dumps({"uri": run.checkpoint.uri}))
        checkpoint = ray.train.Checkpoint.from_directory(folder)
    ray.train.report(
        {"epoch": len(history), **history[-1]},
        checkpoint,
        name,
        checkpoint_upload_mode=ray.train.CheckpointUploadMode.NO_UPLOAD,
    )

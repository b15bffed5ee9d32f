"""Image networks on several workers: DDP, with one batch norm over the whole batch."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from surglake.training.worker_group import WorkerGroup

Loss = Callable[[Any], tuple[Tensor, float]]


class _WithLoss(nn.Module):
    """DDP watches one `forward`, whereas a task calls a network's trunk, heads and loss one by one."""

    def __init__(self, model: nn.Module, loss: Loss) -> None:
        super().__init__()
        self.model, self._loss = model, loss

    def forward(self, batch: Any) -> tuple[Tensor, float]:
        return self._loss(batch)


def distributed(model: nn.Module, loss: Loss, group: WorkerGroup) -> Loss:
    """`loss`, whose backward pass now averages gradients over the workers while it runs."""
    if group.device.type == "cuda":  # Torch has no SyncBatchNorm for a CPU.
        from timm.layers import convert_sync_batchnorm  # Torch's own would drop timm's activations.

        convert_sync_batchnorm(model)
    network = DistributedDataParallel(
        _WithLoss(model, loss),
        find_unused_parameters=True,  # Mask2Former has some, and a plug-in may.
        gradient_as_bucket_view=True,
    )

    def weighted(batch: Any) -> tuple[Tensor, float]:
        value, weight = network(batch)
        # DDP takes the plain mean, but workers' parts of a batch may differ by a frame.
        factor = weight * group.size / group.sum(torch.full((), float(weight), device=group.device))
        value.register_hook(lambda gradient: gradient * factor)
        return value, weight

    return weighted

"""Losses that pool over a whole batch, when that batch is shared out among workers."""

import torch
import torch.distributed as dist
from torch import Tensor

from surglake.training.worker_group import WorkerGroup


def gather_shares(group: WorkerGroup, share: tuple[Tensor, ...] | None) -> list[tuple[Tensor, ...] | None]:
    """Each worker's tensors, without gradients. All must call it: those with no batch left, with None."""
    shares: list[tuple[Tensor, ...] | None] = [None] * group.size
    if group.size > 1:
        dist.all_gather_object(shares, share and tuple(tensor.detach().cpu() for tensor in share))
    shares[group.rank] = share
    return shares


def whole_batch(group: WorkerGroup, *share: Tensor) -> tuple[Tensor, ...]:
    """Each tensor, which has a row per image, joined with those of the other workers.

    Gradients reach only this worker's rows. They are magnified so that the loop's mean over workers, weighted
    by rows, is their sum.
    """
    if group.size == 1:
        return share
    shares = [found for found in gather_shares(group, share) if found is not None]
    growth = sum(len(found[0]) for found in shares) / len(share[0])
    joined = tuple(
        torch.cat([part.to(group.device) for part in parts]) for parts in zip(*shares, strict=True)
    )
    for tensor in joined:
        if tensor.requires_grad:
            tensor.register_hook(lambda gradient: gradient * growth)
    return joined

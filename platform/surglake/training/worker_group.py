"""Data parallelism: what the workers of one run tell each other."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor, nn

from surglake.prefetching import map_ahead

Item = TypeVar("Item")
Result = TypeVar("Result")
_VIDEOS_AT_ONCE = 8


@dataclass(frozen=True)
class WorkerGroup:
    """This worker's place in the run. A group of one needs no process group."""

    device: torch.device
    rank: int = 0
    size: int = 1

    def share(self, items: Sequence[Item]) -> Sequence[Item]:
        """This worker's part. Parts differ in length, so that no item is dropped or repeated."""
        return items[self.rank :: self.size]

    def batch_size(self, total: int) -> int:
        """This worker's part of a global batch."""
        return max(1, len(self.share(range(total))))

    def sum(self, values: Tensor) -> Tensor:
        if self.size > 1:
            values = values.to(self.device)
            dist.all_reduce(values)
        return values

    def gather(self, item: Item) -> list[Item]:
        """Each worker's, by rank. It is pickled, so this is for setting up and not for a step."""
        items: list[Any] = [item] * self.size
        if self.size > 1:
            dist.all_gather_object(items, item)
        return items

    def map(self, read: Callable[[Item], Result], videos: Sequence[Item]) -> list[Result]:
        """Every worker gets all the results, having read only its share, several videos at once."""
        shares = self.gather(list(map_ahead(read, self.share(videos), _VIDEOS_AT_ONCE)))
        return [shares[index % self.size][index // self.size] for index in range(len(videos))]

    def follow_leader(self, model: nn.Module) -> None:
        """Take the first worker's weights and batch-norm statistics."""
        if self.size > 1:
            for tensor in model.state_dict().values():
                dense = tensor.contiguous()
                dist.broadcast(dense, 0)
                tensor.copy_(dense)

    def average_gradients(self, parameters: Sequence[Tensor], weight: float) -> bool:
        """Make each gradient the weighted mean over workers. False once no worker has a batch left.

        This is for small networks, whose gradients fit in one message. A worker that has run out joins
        in with weight 0, so that unequal shares cannot hang the others.
        """
        if self.size == 1:
            return weight > 0
        counts = torch.tensor([weight, *(p.grad is not None for p in parameters)], device=self.device)
        gradients = [torch.zeros_like(p) if p.grad is None else p.grad * weight for p in parameters]
        totals = self.sum(torch.cat([counts.float(), *(gradient.flatten() for gradient in gradients)]))
        counts, *sums = totals.split([len(counts), *(p.numel() for p in parameters)])
        total_weight, *used = counts.tolist()
        for parameter, summed, is_used in zip(parameters, sums, used, strict=True):
            mean = summed.view(parameter.shape) / total_weight
            parameter.grad = torch.empty_like(parameter).copy_(mean) if is_used else None
        return bool(total_weight > 0)

"""Trading time for memory in training: a block keeps only its input, and runs again in the backward pass."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

from torch import nn
from torch.utils.checkpoint import checkpoint


def _recomputed(block: nn.Module, *inputs: Any) -> Any:
    forward = partial(type(block).forward, block)
    return checkpoint(
        forward, *inputs, use_reentrant=False, context_fn=lambda: (nullcontext(), _statistics_kept(block))
    )


@contextmanager
def _statistics_kept(block: nn.Module) -> Iterator[None]:
    """Batch norm would otherwise count the batch twice."""
    buffers = list(block.buffers())
    before = [buffer.clone() for buffer in buffers]
    try:
        yield
    finally:
        for buffer, value in zip(buffers, before, strict=True):
            buffer.data.copy_(value)


@contextmanager
def recomputing_blocks(encoder: nn.Module) -> Iterator[None]:
    """For the residual blocks in the stages of a timm ResNet. Gradients and statistics stay the same."""
    blocks = [
        block
        for stage in encoder.children()
        if isinstance(stage, nn.Sequential)
        for block in stage
        if hasattr(block, "downsample")
    ]
    for block in blocks:
        block.forward = partial(_recomputed, block)
    try:
        yield
    finally:
        for block in blocks:
            del block.forward

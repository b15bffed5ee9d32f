"""The setting `auto_batch`: a batch that suits the card's memory, and grows with the workers."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from surglake.models.runtime import autocast, fast_dtype
from surglake.training.worker_group import WorkerGroup
from surglake_schemas.errors import SurglakeError
from surglake_schemas.settings.base import ImageSettings

_TRIED_FRAMES = (2, 4)
_USABLE_MEMORY = 0.8
"""The rest is for batches that wait their turn, and for fragmentation."""
_COPIES_OF_THE_WEIGHTS = 3
"""That a trial step does not make: AdamW's two moments, and DDP's buckets."""
_MOST_GROWTH_ON_ONE_CARD = 2
_LEAST_STEPS_PER_EPOCH = 50


class BatchSizing(NamedTuple):
    frames: int
    """Of all workers together."""
    learning_rate: float


def size_batch(
    settings: ImageSettings,
    group: WorkerGroup,
    frames_per_epoch: int,
    model: nn.Module,
    trial_loss: Callable[[int], Tensor],
) -> BatchSizing:
    """`trial_loss` gives `model`'s loss on a made-up batch of that many frames."""
    usual = settings.batch_size
    if not settings.auto_batch:
        return BatchSizing(usual, settings.learning_rate)
    each = usual
    if group.device.type == "cuda":
        fitting = frames_that_fit(model, trial_loss, group.device)
        # A power of two, so that a run that is resumed with a little less memory keeps its batch.
        each = 1 << (min(fitting, _MOST_GROWTH_ON_ONE_CARD * usual).bit_length() - 1)
    most = max(usual, 2 * group.size, frames_per_epoch // _LEAST_STEPS_PER_EPOCH)
    frames = min(min(group.gather(each)) * group.size, most)
    # Adam's steps stay as noisy as they were if its rate grows with the root of the batch.
    return BatchSizing(frames, settings.learning_rate * math.sqrt(frames / usual))


def frames_that_fit(model: nn.Module, trial_loss: Callable[[int], Tensor], device: torch.device) -> int:
    """Extrapolated from the peaks of two small steps. `model` is left as it was."""
    buffers = [(buffer, buffer.clone()) for buffer in model.buffers()]
    peaks = []
    for frames in _TRIED_FRAMES:
        torch.cuda.reset_peak_memory_stats(device)
        try:
            with autocast(device, fast_dtype(device)):
                loss = trial_loss(frames)
            loss.backward()
        except torch.OutOfMemoryError:
            raise SurglakeError(
                f"The GPU has no room to train on {frames} frames at once: choose a smaller network or "
                "frame size, or stop the other programs that use the card"
            ) from None
        peaks.append(torch.cuda.max_memory_allocated(device))
        model.zero_grad()
    for buffer, before in buffers:
        buffer.copy_(before)
    available = torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device)
    learning = sum(parameter.nbytes for parameter in model.parameters() if parameter.requires_grad)
    spare = _USABLE_MEMORY * available - peaks[0] - _COPIES_OF_THE_WEIGHTS * learning
    few, more = _TRIED_FRAMES
    return few + max(0, int(spare * (more - few) / max(1, peaks[1] - peaks[0])))

"""What every segmenter takes and returns."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from timm.data.constants import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor
from torch.nn import functional as F

Total = Callable[[Tensor], Tensor]
"""From counts over this worker's images to their sum over the whole batch. It may overwrite its argument."""


def alone(counts: Tensor) -> Tensor:
    """The `Total` of a worker that has the whole batch."""
    return counts


class PixelScores(NamedTuple):
    scores: Tensor
    """(batch, classes, rows, columns) on a grid coarser than the image; the highest wins."""
    embeddings: Tensor | None = None
    """(batch, classes, embedding width)."""
    auxiliary: Any = None
    """What the network's loss needs besides."""


def normalise(pixels: Tensor) -> Tensor:
    """From (batch, 3, height, width) values between 0 and 255."""
    mean, deviation = (
        255
        * torch.tensor((IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD), device=pixels.device)[..., None, None]
    )
    return pixels.to(torch.float32, copy=True, memory_format=torch.channels_last).sub_(mean).div_(deviation)


def resize(maps: Tensor, like: Tensor) -> Tensor:
    """Bilinear, to the height and width of `like`."""
    return F.interpolate(maps, like.shape[-2:], mode="bilinear")


def to_mask(scores: Tensor, size: tuple[int, int]) -> Tensor:
    """uint8 class ids of `size` (height, width), from one image's (classes, rows, columns) scores."""
    # Only classes that win somewhere are enlarged, and `amax` is vectorised where `argmax` is not.
    scores = scores.float().contiguous()
    winners = (scores == scores.amax(0)).flatten(1).any(1).nonzero()[:, 0]
    enlarged = F.interpolate(scores[winners, None], size, mode="bilinear")[:, 0]
    wins = (enlarged == enlarged.amax(0)).view(torch.uint8)
    return wins.mul_(winners.to(torch.uint8)[:, None, None]).amax(0)

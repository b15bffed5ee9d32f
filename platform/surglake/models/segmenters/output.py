"""What every segmenter returns."""

from typing import Any, NamedTuple

from torch import Tensor
from torch.nn import functional as F


def resize(maps: Tensor, like: Tensor) -> Tensor:
    """Bilinear, to the height and width of `like`."""
    return F.interpolate(maps, like.shape[-2:], mode="bilinear")


class Segmentation(NamedTuple):
    scores: Tensor
    """(batch, classes, rows, columns) on a grid coarser than the image; the highest wins."""
    embeddings: Tensor | None = None
    """(batch, classes, embedding width)."""
    auxiliary: Any = None
    """What the network's loss needs besides."""

"""JPEG bytes to network input. Training, batch jobs, `predict` and streams all come through here."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import interpolate
from torchvision.io import ImageReadMode, decode_jpeg


def decode(jpegs: Sequence[bytes], size: tuple[int, int]) -> Tensor:
    """(B, 3, height, width) uint8, channels-last, each frame stretched to `size`."""
    batch = torch.empty((len(jpegs), 3, *size), dtype=torch.uint8, memory_format=torch.channels_last)
    for index, jpeg in enumerate(jpegs):
        image = decode_jpeg(torch.frombuffer(bytearray(jpeg), dtype=torch.uint8), ImageReadMode.RGB)
        batch[index] = interpolate(image[None], size, mode="bilinear", antialias=True)[0]
    return batch

"""JPEG bytes to network input. Training, batch jobs, `predict` and streams all come through here."""

import io
from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn.functional import interpolate


def decode(jpegs: Sequence[bytes], size: tuple[int, int]) -> Tensor:
    """(B, 3, height, width) uint8, channels-last, each frame stretched to `size`."""
    batch = torch.empty((len(jpegs), 3, *size), dtype=torch.uint8, memory_format=torch.channels_last)
    for index, jpeg in enumerate(jpegs):
        picture = Image.open(io.BytesIO(jpeg), formats=["JPEG"])
        image = torch.from_numpy(
            np.array(picture if picture.mode == "RGB" else picture.convert("RGB"))
        ).permute(2, 0, 1)
        batch[index] = interpolate(image[None], size, mode="bilinear", antialias=True)[0]
    return batch

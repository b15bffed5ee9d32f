"""JPEG bytes to network input. Training, batch jobs, `predict` and streams all come through here."""

import io
from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn.functional import interpolate


def decode(jpegs: Sequence[bytes], size: tuple[int, int], device: torch.device | None = None) -> Tensor:
    """(B, 3, height, width) uint8, channels-last, each frame stretched to `size`."""
    if device is not None and device.type == "cuda":
        return decode_together(jpegs, size, device)
    batch = torch.empty((len(jpegs), 3, *size), dtype=torch.uint8, memory_format=torch.channels_last)
    for index, jpeg in enumerate(jpegs):
        picture = Image.open(io.BytesIO(jpeg), formats=["JPEG"])
        image = torch.from_numpy(
            np.array(picture if picture.mode == "RGB" else picture.convert("RGB"))
        ).permute(2, 0, 1)
        batch[index] = interpolate(image[None], size, mode="bilinear", antialias=True)[0]
    return batch


def decode_together(jpegs: Sequence[bytes], size: tuple[int, int], device: torch.device) -> Tensor:
    """On a GPU this is one nvJPEG call, and only compressed bytes cross the bus."""
    from torchvision.io import ImageReadMode, decode_jpeg

    encoded = [torch.frombuffer(bytearray(jpeg), dtype=torch.uint8) for jpeg in jpegs]
    # CUDA has no antialiased resize for uint8.
    resized = [
        interpolate(image[None].float(), size, mode="bilinear", antialias=True)
        for image in decode_jpeg(encoded, ImageReadMode.RGB, device)
    ]
    return torch.cat(resized).round_().to(torch.uint8, memory_format=torch.channels_last)

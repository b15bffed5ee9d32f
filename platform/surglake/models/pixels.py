"""JPEG bytes to network input. Training, batch jobs, `predict` and streams all come through here."""

import io
import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn.functional import interpolate

from surglake.models.runtime import to_device

_CPU = torch.device("cpu")
_FEEDING_A_GPU = ThreadPoolExecutor(min(8, os.cpu_count() or 1))
"""One core decodes more slowly than a GPU computes. The threads start on first use."""


def decode(
    jpegs: Sequence[bytes],
    size: tuple[int, int],
    device: torch.device = _CPU,
    boxes: Sequence[Sequence[int] | None] | None = None,
) -> Tensor:
    """(B, 3, height, width) uint8 on `device`, channels-last: each frame, or its box, stretched to `size`.

    The CPU always decodes: torchvision's CUDA decoder can write over tensors that are still in use.
    """
    return as_batch(
        decode_array(jpegs, size, boxes, map if device.type == "cpu" else _FEEDING_A_GPU.map), device
    )


def decode_array(
    jpegs: Sequence[bytes],
    size: tuple[int, int],
    boxes: Sequence[Sequence[int] | None] | None = None,
    each: Callable[..., Iterable[np.ndarray]] = map,
) -> np.ndarray:
    """The first half of `decode`: (B, height, width, 3) uint8. By default it keeps to the calling thread."""
    pixels = np.empty((len(jpegs), *size, 3), np.uint8)
    for index, image in enumerate(each(partial(_decode_one, size=size), jpegs, boxes or [None] * len(jpegs))):
        pixels[index] = image
    return pixels


def as_batch(pixels: np.ndarray, device: torch.device) -> Tensor:
    """The second half of `decode`. Pixels that another process has decoded are read-only."""
    return to_device(torch.from_numpy(np.require(pixels, requirements="W")).permute(0, 3, 1, 2), device)


def frame_size(jpeg: bytes) -> tuple[int, int]:
    """Width and height, from the header."""
    return Image.open(io.BytesIO(jpeg), formats=["JPEG"]).size


def _decode_one(jpeg: bytes, box: Sequence[int] | None, size: tuple[int, int]) -> np.ndarray:
    picture: Image.Image = Image.open(io.BytesIO(jpeg), formats=["JPEG"])
    if box is not None and (box[2] - box[0], box[3] - box[1]) != picture.size:
        picture = picture.crop((box[0], box[1], box[2], box[3]))
    image = torch.from_numpy(np.array(picture if picture.mode == "RGB" else picture.convert("RGB")))
    resized = interpolate(image.permute(2, 0, 1)[None], size, mode="bilinear", antialias=True)
    return resized[0].permute(1, 2, 0).numpy()

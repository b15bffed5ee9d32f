"""JPEG bytes to network input. Training, batch jobs, `predict` and streams all come through here."""

import io
import os
from collections.abc import Sequence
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
    batch = torch.empty((len(jpegs), 3, *size), dtype=torch.uint8, memory_format=torch.channels_last)
    each = map if device.type == "cpu" else _FEEDING_A_GPU.map
    for index, image in enumerate(each(partial(_decode_one, size=size), jpegs, boxes or [None] * len(jpegs))):
        batch[index] = image
    return to_device(batch, device)


def _decode_one(jpeg: bytes, box: Sequence[int] | None, size: tuple[int, int]) -> Tensor:
    picture: Image.Image = Image.open(io.BytesIO(jpeg), formats=["JPEG"])
    if box is not None and (box[2] - box[0], box[3] - box[1]) != picture.size:
        picture = picture.crop((box[0], box[1], box[2], box[3]))
    image = torch.from_numpy(np.array(picture if picture.mode == "RGB" else picture.convert("RGB")))
    return interpolate(image.permute(2, 0, 1)[None], size, mode="bilinear", antialias=True)[0]

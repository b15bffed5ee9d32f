"""Random changes to a batch of frames, on its own device."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from surglake_schemas.settings.encoder import EncoderSettings


def augment(pixels: Tensor, settings: EncoderSettings) -> Tensor:
    """Shift, scale, rotate and tint each frame of (B, 3, size, size), from 0 to 255."""

    def uniform(limit: float, *shape: int) -> Tensor:
        return (2 * torch.rand(len(pixels), *shape, device=pixels.device) - 1) * limit

    with torch.autocast(pixels.device.type, enabled=False):
        angle, zoom = uniform(math.radians(settings.rotation_degrees)), 1 + uniform(settings.scale)
        cos, sin, shift = angle.cos() / zoom, angle.sin() / zoom, uniform(2 * settings.shift, 2)
        matrices = torch.stack([cos, -sin, shift[:, 0], sin, cos, shift[:, 1]], dim=1).view(-1, 2, 3)
        grid = F.affine_grid(matrices, list(pixels.shape), align_corners=False)
        moved = F.grid_sample(pixels.float(), grid, padding_mode="reflection", align_corners=False)
        if settings.colour:
            gain = 1 + uniform(settings.colour, 1, 1, 1) + uniform(settings.colour / 2, 3, 1, 1)
            moved = moved.mul_(gain).clamp_(0, 255)
        return moved.contiguous(memory_format=torch.channels_last)

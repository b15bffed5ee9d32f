"""The built-in encoders: any timm model, and AlexNet."""

from pathlib import Path
from typing import Any

import safetensors.torch
import timm
import torch
import torchvision
from timm.models import VisionTransformer
from torch import nn

from surglake.models.pretrained import HUB, RANDOM, create_timm, pretrained_file
from surglake.models.protocols import Encoder

ALEXNET = "alexnet"
_IMAGENET = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


def is_known(architecture: str) -> bool:
    if architecture == ALEXNET:
        return True
    tagged = "." in architecture
    return architecture in timm.list_pretrained(architecture) if tagged else bool(timm.is_model(architecture))


def create_encoder(architecture: str, size_px: int | tuple[int, int], weights: str = RANDOM) -> Encoder:
    """`weights` is "hub", "random" or a folder. A size is a square's side, or a height and a width."""
    encoder: Any
    if architecture == ALEXNET:
        encoder = _alexnet(weights)
        encoder.feature_width, (encoder.pixel_mean, encoder.pixel_std) = 4096, _IMAGENET
    else:
        config = timm.get_pretrained_cfg(architecture)
        sized = {"img_size": size_px} if config.fixed_input_size else {}
        encoder = create_timm(architecture, weights, num_classes=0, **sized)
        encoder.timm_name, encoder.feature_width = architecture, int(encoder.head_hidden_size)
        encoder.pixel_mean, encoder.pixel_std = config.mean, config.std
    return encoder


def patch_px(architecture: str) -> int | None:
    """None unless it is a plain vision transformer."""
    if architecture == ALEXNET or not is_known(architecture):
        return None
    with torch.device("meta"):
        network: Any = timm.create_model(architecture)
    return int(network.patch_embed.patch_size[0]) if type(network) is VisionTransformer else None


def _alexnet(weights: str) -> nn.Module:
    """timm has none. torchvision's weights come from PyTorch's site, not the hub."""
    network: nn.Module = torchvision.models.alexnet(weights="IMAGENET1K_V1" if weights == HUB else None)
    if weights not in (HUB, RANDOM):
        network.load_state_dict(safetensors.torch.load_file(Path(pretrained_file(ALEXNET, weights))))
    network.set_submodule("classifier.6", nn.Identity())
    return network

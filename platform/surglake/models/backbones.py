"""Image networks: a trunk that gives one feature vector per frame, with a phase head and a tool head."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import safetensors.torch
import timm
import torch
import torchvision
from torch import Tensor, nn

from surglake.models.feature_layout import FeatureParts
from surglake.models.pretrained import HUB, RANDOM, create_timm, pretrained_file
from surglake.models.spotter import Spotter

ALEXNET = "alexnet"
_IMAGENET = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


def is_known(architecture: str) -> bool:
    if architecture == ALEXNET:
        return True
    tagged = "." in architecture
    return architecture in timm.list_pretrained(architecture) if tagged else bool(timm.is_model(architecture))


class Backbone(nn.Module):
    """Takes (B, 3, size, size) pixels from 0 to 255. The normalisation is saved with the weights."""

    trunk: Any
    mean: Tensor
    deviation: Tensor
    _input_dtype = torch.float32

    def __init__(
        self,
        architecture: str,
        size_px: int,
        phase_count: int,
        tool_count: int,
        weights: str = RANDOM,
        spot_tools: bool = False,
    ) -> None:
        super().__init__()
        statistics: Sequence[Sequence[float]] = _IMAGENET
        if architecture == ALEXNET:
            self.trunk, self.width = _alexnet(weights), 4096
        else:
            config = timm.get_pretrained_cfg(architecture)
            sized = {"img_size": size_px} if config.fixed_input_size else {}
            self.trunk = create_timm(architecture, weights, num_classes=0, **sized)
            self.width = int(self.trunk.head_hidden_size)
            statistics = config.mean, config.std
        for name, values in zip(("mean", "deviation"), statistics, strict=True):
            self.register_buffer(name, 255 * torch.tensor(values).view(1, 3, 1, 1))
        self.phase_head = nn.Linear(self.width, phase_count) if phase_count else None
        self.tool_head = nn.Linear(self.width, tool_count) if tool_count and not spot_tools else None
        self.spotter = Spotter(self.trunk.num_features, tool_count) if spot_tools else None

    def forward(self, pixels: Tensor) -> Tensor:
        """(B, width) features. With a spotter, they are its `FeatureParts` side by side."""
        if self.spotter is None:
            features: Tensor = self.trunk(self._normalised(pixels))
            return features
        features, patches = self.features_and_patches(pixels)
        # For a rare tool, some members learn its surroundings instead, and stay silent on a new patient.
        tool_logits = self.spotter(patches.float()).amax(dim=0)
        return torch.cat(tuple(FeatureParts(tool_logits=tool_logits, appearance=features.float())), dim=1)

    def features_and_patches(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """The patches are (B, patches, channels)."""
        last = self.trunk.forward_features(self._normalised(pixels))
        features = self.trunk.forward_head(last, pre_logits=True)
        if last.ndim == 3:
            return features, last[:, getattr(self.trunk, "num_prefix_tokens", 0) :]
        is_channels_last = getattr(self.trunk, "output_fmt", None) == "NHWC"
        return features, (last if is_channels_last else last.permute(0, 2, 3, 1)).flatten(1, 2)

    def set_precision(self, dtype: torch.dtype) -> None:
        """For inference. A patch embedding stays in fp32: in bf16 it makes most of DINOv2's error."""
        stems = [m for m in self.trunk.modules() if isinstance(m, nn.Conv2d) and m.in_channels == 3]
        exact = stems if all(stem.stride == stem.kernel_size for stem in stems) else []
        weights = [(parameter, parameter.data) for stem in exact for parameter in stem.parameters()]
        self.trunk.to(dtype, memory_format=torch.channels_last)
        for parameter, data in weights:
            parameter.data = data
        for stem in exact:
            stem.register_forward_hook(lambda _, __, patches: patches.to(dtype))
        self._input_dtype = torch.float32 if exact else dtype

    def _normalised(self, pixels: Tensor) -> Tensor:
        normalised = (pixels.float() - self.mean.float()) / self.deviation.float()
        return normalised.to(self._input_dtype)


def _alexnet(weights: str) -> nn.Module:
    """timm has none. torchvision's weights come from PyTorch's site, not the hub."""
    network: nn.Module = torchvision.models.alexnet(weights="IMAGENET1K_V1" if weights == HUB else None)
    if weights not in (HUB, RANDOM):
        network.load_state_dict(safetensors.torch.load_file(Path(pretrained_file(ALEXNET, weights))))
    network.set_submodule("classifier.6", nn.Identity())
    return network

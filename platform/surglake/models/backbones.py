"""Image networks: an encoder that gives one feature vector per frame, with a phase head and a tool head."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from surglake.models.protocols import Encoder
from surglake.models.spotter import Spotter


class Backbone(nn.Module):
    """Takes (B, 3, size, size) pixels from 0 to 255. The normalisation is saved with the weights."""

    trunk: Any
    mean: Tensor
    deviation: Tensor
    _input_dtype = torch.float32

    def __init__(self, encoder: Encoder, phase_count: int, tool_count: int, spot_tools: bool = False) -> None:
        """Only a timm encoder has the patches that `spot_tools` needs."""
        super().__init__()
        self.trunk, self.width = encoder, encoder.feature_width
        for name, values in (("mean", encoder.pixel_mean), ("deviation", encoder.pixel_std)):
            self.register_buffer(name, 255 * torch.tensor(values).view(1, 3, 1, 1))
        self.phase_head = nn.Linear(self.width, phase_count) if phase_count else None
        self.tool_head = nn.Linear(self.width, tool_count) if tool_count and not spot_tools else None
        self.spotter = Spotter(self.trunk.num_features, tool_count) if spot_tools else None

    def forward(self, pixels: Tensor) -> Tensor:
        """(B, width) features. With a spotter, they are its `FeatureParts` side by side."""
        if self.spotter is None:
            features: Tensor = self.trunk(self._normalised(pixels))
            return features
        return self.spotter.with_tools(*self.features_and_patches(pixels))

    def features_and_patches(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """The patches are (B, patches, channels)."""
        last = self.trunk.forward_features(self._normalised(pixels))
        features = self.trunk.forward_head(last, pre_logits=True)
        if last.ndim == 3:
            return features, last[:, getattr(self.trunk, "num_prefix_tokens", 0) :]
        is_channels_last = getattr(self.trunk, "output_fmt", None) == "NHWC"
        return features, (last if is_channels_last else last.permute(0, 2, 3, 1)).flatten(1, 2)

    def features_and_blocks(self, pixels: Tensor, blocks: Sequence[int]) -> tuple[Tensor, list[Tensor]]:
        """Of a vision transformer: the features, and the (B, patches, channels) that leave those blocks."""
        last, patches = self.trunk.forward_intermediates(
            self._normalised(pixels), list(blocks), norm=True, output_fmt="NLC"
        )
        return self.trunk.forward_head(last, pre_logits=True), patches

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

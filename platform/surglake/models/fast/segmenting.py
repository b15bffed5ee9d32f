"""A segmenter, rearranged to run as fast as it can."""

import torch
from torch import Tensor, nn

from surglake.models.fast.preparing import for_inference
from surglake.models.runtime import autocast, fast_dtype, fold_batch_norms
from surglake.models.segmenters.dino import DinoSegmenter
from surglake.models.segmenters.output import PixelScores, normalise


class _Scores(nn.Module):
    """Folding compares outputs, which must be plain tensors."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor) -> Tensor:
        return self.network(images).scores


class ReadySegmenter:
    def __init__(self, network: nn.Module, device: torch.device) -> None:
        """`network` is on the CPU, and may itself be changed."""
        self._device, self._dtype = device, fast_dtype(device)
        example = torch.randn(1, 3, 64, 64, generator=torch.Generator().manual_seed(0))
        self._network = fold_batch_norms(_Scores(network), example).network.to(device)
        _convert_convolutions(self._network, self._dtype)

    def __call__(self, pixels: Tensor) -> PixelScores:
        with autocast(self._device, self._dtype):
            return self._network(normalise(pixels))


class ReadyDino:
    def __init__(self, network: DinoSegmenter, device: torch.device) -> None:
        """`network` is on the CPU, and is changed. Its trunk then computes just as a backbone's does."""
        self._device, self._dtype = device, fast_dtype(device)
        network.encoder = for_inference(network.encoder, network.size, device)
        _convert_convolutions(network.heads.to(device), self._dtype)
        self._network = network

    def __call__(self, pixels: Tensor) -> PixelScores:
        return PixelScores(self.with_trunk_outputs(pixels)[0])

    def with_trunk_outputs(self, pixels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The scores, and what `Backbone.features_and_patches` gives."""
        features, blocks = self._network.encoder.features_and_blocks(pixels, self._network.blocks)
        with autocast(self._device, self._dtype):
            return self._network.heads(torch.cat(blocks, dim=2)).scores, features, blocks[-1]


def _convert_convolutions(network: nn.Module, dtype: torch.dtype) -> None:
    """Autocast would convert their weights on every call."""
    for module in network.modules():
        if isinstance(module, nn.Conv2d):
            module.to(dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]

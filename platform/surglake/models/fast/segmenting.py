"""A segmenter, rearranged to run as fast as it can."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from surglake.models.runtime import autocast, fast_dtype, fold_batch_norms
from surglake.models.segmenters.output import normalise, to_mask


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
        for module in self._network.modules():
            if isinstance(module, nn.Conv2d):  # Autocast would convert their weights on every call.
                module.to(self._dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]

    @torch.inference_mode()
    def __call__(
        self, pixels: Tensor, sizes: Sequence[tuple[int, int]]
    ) -> tuple[list[np.ndarray], np.ndarray | None]:
        """A mask of each (height, width), and the classes' embeddings if the network has them."""
        with autocast(self._device, self._dtype):
            output = self._network(normalise(pixels))
        masks = [mask.cpu().numpy() for mask in map(to_mask, output.scores, sizes)]
        return masks, None if output.embeddings is None else output.embeddings.float().cpu().numpy()

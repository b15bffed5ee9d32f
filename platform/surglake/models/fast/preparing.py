"""A backbone, rearranged to run as fast as it can."""

import torch

from surglake.models.backbones import Backbone
from surglake.models.fast.dinov2 import ARCHITECTURE, PackedDinov2
from surglake.models.runtime import fast_dtype, fold_batch_norms


def packs_whole(architecture: str, device: torch.device) -> bool:
    """Whether `PackedDinov2` takes the place of this timm model."""
    is_default = architecture.partition(".")[0] == ARCHITECTURE
    return is_default and device.type == "cpu" and torch.backends.mkldnn.is_available()


def for_inference(network: Backbone, size_px: int | tuple[int, int], device: torch.device) -> Backbone:
    """In the form that runs fastest on `device`. `network` itself may be changed."""
    if packs_whole(getattr(network.trunk, "timm_name", ""), device):
        network.trunk = PackedDinov2(network.cpu().trunk.state_dict(), fast_dtype(device))
        return network
    from surglake.models.fast.packing import pack  # It imports timm, which int8 does without.

    size = (size_px, size_px) if isinstance(size_px, int) else size_px
    example = 255 * torch.rand(1, 3, *size, generator=torch.Generator().manual_seed(0))
    network = fold_batch_norms(network.cpu(), example).to(device)
    network.set_precision(fast_dtype(device))
    if device.type == "cpu":
        pack(network, example)
    return network

import pytest
import torch

from surglake.models.backbones import Backbone
from surglake.models.packing import pack
from surglake.models.runtime import fast_dtype, fold_batch_norms


@pytest.mark.parametrize("dtype", {torch.float32, fast_dtype(torch.device("cpu"))}, ids=str)
@pytest.mark.parametrize(
    "architecture",
    ["resnet10t", "resnet14t", "seresnet18", "test_resnet", "test_convnext", "test_efficientnet", "test_vit"],
)
@torch.no_grad()
def test_packed_convolutions_give_the_same_features(architecture, dtype):
    torch.manual_seed(0)
    pixels = (255 * torch.rand(3, 3, 64, 64)).contiguous(memory_format=torch.channels_last)
    network = Backbone(architecture, 64, 0, 0).eval()
    for norm in (module for module in network.modules() if isinstance(module, torch.nn.BatchNorm2d)):
        norm.weight.fill_(1)  # At zero, a block's last one would hide its whole branch.
    network = fold_batch_norms(network, pixels[:1])
    network.trunk.to(dtype, memory_format=torch.channels_last)
    expected, before = network(pixels).float(), len(list(network.parameters()))
    pack(network, pixels[:1])
    assert len(list(network.parameters())) < before
    assert (network(pixels).float() - expected).norm() <= (
        1e-4 if dtype == torch.float32 else 0.02
    ) * expected.norm()

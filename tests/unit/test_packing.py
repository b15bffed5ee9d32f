import pytest
import torch

from surglake.models.backbones import Backbone
from surglake.models.encoders import create_encoder
from surglake.models.fast.packing import pack
from surglake.models.fast.preparing import for_inference
from surglake.models.pixels import decode
from surglake.models.runtime import fast_dtype, fold_batch_norms
from surglake.storage import Location
from surglake.video import sample_jpegs
from surglake_schemas.settings.base import Sampling


@pytest.mark.parametrize("dtype", {torch.float32, fast_dtype(torch.device("cpu"))}, ids=str)
@pytest.mark.parametrize(
    "architecture",
    ["resnet10t", "resnet14t", "seresnet18", "test_resnet", "test_convnext", "test_efficientnet", "test_vit"],
)
@torch.no_grad()
def test_packed_convolutions_give_the_same_features(architecture, dtype):
    torch.manual_seed(0)
    pixels = (255 * torch.rand(3, 3, 64, 64)).contiguous(memory_format=torch.channels_last)
    network = Backbone(create_encoder(architecture, 64), 0, 0).eval()
    for norm in (module for module in network.modules() if isinstance(module, torch.nn.BatchNorm2d)):
        norm.weight.fill_(1)  # At zero, a block's last one would hide its whole branch.
    network = fold_batch_norms(network, pixels[:1])
    network.set_precision(dtype)
    expected, before = network(pixels).float(), repr(network)
    pack(network, pixels[:1])
    fast_part = "_CentredKeys" if architecture == "test_vit" else "_PackedConvolution"
    assert fast_part in repr(network) and fast_part not in before
    assert (network(pixels).float() - expected).norm() <= (
        1e-4 if dtype == torch.float32 else 0.02
    ) * expected.norm()


@pytest.mark.acceptance
@torch.no_grad()
def test_the_default_backbone_agrees_with_fp32_on_every_real_frame(test_data):
    clips = sorted((test_data / "clips").iterdir())
    jpegs = [sample.jpeg for clip in clips for sample in sample_jpegs(Location.of(clip), Sampling())]
    batches = decode(jpegs, (224, 224)).split(8)
    network = Backbone(create_encoder("vit_small_patch14_dinov2.lvd142m", 224, "hub"), 0, 0).eval()
    expected = torch.cat([network(batch) for batch in batches])
    fast = for_inference(network, 224, torch.device("cpu"))
    assert (
        torch.cosine_similarity(torch.cat([fast(batch) for batch in batches]).float(), expected).min() > 0.998
    )

import subprocess
import sys

import pytest
import torch

from surglake.inference.loading import ready_backbone, with_weights_of
from surglake.kinds.backbone import DEFAULT_TRUNK
from surglake.kinds.networks import build_network
from surglake.models.backbones import Backbone
from surglake.models.encoders import create_encoder
from surglake.models.fast.dinov2 import PackedDinov2
from surglake.models.fast.packing import pack
from surglake.models.fast.preparing import for_inference
from surglake.models.pixels import decode
from surglake.models.runtime import fast_dtype, fold_batch_norms
from surglake.storage import Location
from surglake.training.plan import Request, make_plan
from surglake.training.runs import train
from surglake.video import sample_jpegs
from surglake_schemas.settings.base import Sampling
from tests.served import copy_of

DTYPES = sorted({torch.float32, fast_dtype(torch.device("cpu"))}, key=str)  # Each worker needs one order.


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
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


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@torch.no_grad()
def test_the_packed_dinov2_gives_timms_tokens(dtype):
    torch.manual_seed(0)
    pixels, network = 255 * torch.rand(3, 3, 28, 42), Backbone(create_encoder(DEFAULT_TRUNK, (28, 42)), 0, 0)
    for parameter in (each for each in network.eval().parameters() if each.ndim == 1):
        parameter += 0.2 * torch.randn_like(parameter)  # As they start, the scales hide every block.
    packed = Backbone(PackedDinov2(network.trunk.state_dict(), dtype), 0, 0)

    def outputs(each):
        return each(pixels), *each.features_and_patches(pixels), *each.features_and_blocks(pixels, [2, 11])[1]

    for found, expected in zip(outputs(packed), outputs(network), strict=True):
        assert (found.float() - expected).norm() <= (
            1e-4 if dtype == torch.float32 else 0.03
        ) * expected.norm()
    assert isinstance(for_inference(network, (28, 42), torch.device("cpu")).trunk, PackedDinov2)


def test_the_default_backbone_loads_without_timm(phantom_lake, tmp_path):
    lake = copy_of(phantom_lake, tmp_path)
    settings = {"weights": "random", "size_px": 42, "spot_tools": False}
    bundle = train(lake, make_plan(lake, Request("backbone", "phantom", "dino", overrides=settings)))
    jpegs = lake.frames("phantom")["eye01"].take("jpeg", [0, 20])
    expected = with_weights_of(bundle, build_network(bundle.manifest))(pixels := decode(jpegs, (42, 42)))
    found = ready_backbone(bundle, torch.device("cpu"))(pixels).float()
    assert (found - expected).norm() < 0.02 * expected.norm()
    code = f"""
import sys, surglake
from surglake.inference.features import FeatureExtractor
FeatureExtractor(surglake.Lake({lake.root.uri!r}).models.get("dino"), "cpu")
assert not {{"timm", "torchvision"}} & sys.modules.keys()"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.acceptance
@torch.no_grad()
def test_the_default_backbone_agrees_with_fp32_on_every_real_frame(test_data):
    clips = sorted((test_data / "clips").iterdir())
    jpegs = [sample.jpeg for clip in clips for sample in sample_jpegs(Location.of(clip), Sampling())]
    batches = decode(jpegs, (224, 224)).split(8)
    network = Backbone(create_encoder(DEFAULT_TRUNK, 224, "hub"), 0, 0).eval()
    expected = torch.cat([network(batch) for batch in batches])
    fast = for_inference(network, 224, torch.device("cpu"))
    assert (
        torch.cosine_similarity(torch.cat([fast(batch) for batch in batches]).float(), expected).min() > 0.998
    )

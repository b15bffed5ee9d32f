import io

import numpy as np
import pytest
import safetensors.torch
import timm
import torch
from PIL import Image
from torch import nn

from surglake.devices import choose_device, usable_gpus
from surglake.models.backbones import Backbone
from surglake.models.encoders import create_encoder
from surglake.models.fast.replay import Replayed
from surglake.models.pixels import decode
from surglake.models.runtime import fold_batch_norms

needs_cuda = pytest.mark.skipif(not usable_gpus(), reason="No CUDA device")


@pytest.mark.parametrize("architecture", ["alexnet", "resnet18", "mobilenetv3_small_050", "test_vit"])
def test_any_architecture_gives_features_of_its_stated_width(architecture):
    backbone = Backbone(create_encoder(architecture, 64), 3, 2).eval()
    assert backbone(torch.zeros(2, 3, 64, 64, dtype=torch.uint8)).shape == (2, backbone.width)


def test_weights_load_from_a_folder(tmp_path):
    original = timm.create_model("test_resnet")
    safetensors.torch.save_file(original.state_dict(), tmp_path / "model.safetensors")
    assert torch.equal(
        Backbone(create_encoder("test_resnet", 64, str(tmp_path)), 3, 0).trunk.bn1.weight, original.bn1.weight
    )
    assert torch.equal(
        Backbone(create_encoder("test_resnet", 64, str(tmp_path)), 3, 0).trunk.conv1[0].weight,
        original.conv1[0].weight,
    )
    with pytest.raises(FileNotFoundError, match="holds neither"):
        Backbone(create_encoder("test_resnet", 64, str(tmp_path / "elsewhere")), 3, 0)


@pytest.mark.parametrize("architecture", ["resnet18", "mobilenetv3_small_050"])
def test_folding_removes_batch_norms_and_keeps_the_output(architecture):
    torch.manual_seed(0)
    backbone, pixels = Backbone(create_encoder(architecture, 64), 0, 0), 255 * torch.rand(4, 3, 64, 64)
    with torch.no_grad():
        backbone(pixels)  # Gives the batch norms statistics that matter.
    folded = fold_batch_norms(backbone.eval(), pixels[:1])
    assert not any(isinstance(module, nn.BatchNorm2d) for module in folded.modules())
    torch.testing.assert_close(folded(pixels), backbone(pixels), atol=1e-4, rtol=1e-3)


def test_a_convolution_with_two_readers_is_not_folded():
    class Forked(nn.Module):
        def __init__(self):
            super().__init__()
            self.convolution, self.norm = nn.Conv2d(3, 3, 1), nn.BatchNorm2d(3)
            self.norm.running_var.fill_(9)

        def forward(self, x):
            x = self.convolution(x)
            return x + self.norm(x)

    network, x = Forked().eval(), torch.rand(1, 3, 4, 4)
    assert torch.equal(fold_batch_norms(network, x)(x), network(x))


def test_decoding_agrees_with_pillow():
    picture = Image.fromarray(np.random.default_rng(0).integers(0, 255, (12, 20, 3), np.uint8)).resize(
        (200, 120)
    )
    jpeg = io.BytesIO()
    picture.save(jpeg, "JPEG")
    expected = np.asarray(Image.open(jpeg).resize((64, 64), Image.Resampling.BILINEAR))
    assert (
        np.abs(decode([jpeg.getvalue()], (64, 64))[0].permute(1, 2, 0).numpy().astype(int) - expected).max()
        <= 1
    )


@needs_cuda
@torch.inference_mode()
def test_cuda_graphs_give_the_eager_features_at_any_batch_size():
    network = Backbone(create_encoder("test_resnet", 64), 0, 0).eval().to(choose_device())
    replayed = Replayed(network)
    for size in (1, 5, 8, 3, 1):
        pixels = torch.randint(256, (size, 3, 64, 64), dtype=torch.uint8, device=choose_device())
        torch.testing.assert_close(replayed(pixels), network(pixels).cpu(), atol=1e-2, rtol=1e-2)

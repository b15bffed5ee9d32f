"""Frames, graphs and weights that need no download."""

import io
from functools import cache

import numpy as np
import torch
from PIL import Image
from torch import nn
from torch.nn import functional as F

from surglake.graphs.descriptor import describe
from surglake.graphs.static import graph_from_mask
from surglake.kinds import segmenter as segmenter_kind
from surglake.kinds.record import Situation
from surglake.models.backbones import Backbone
from surglake.models.encoders import create_encoder
from surglake.models.pixels import decode
from surglake.models.segmenters.output import normalise

PHASES, TOOLS, CLASSES = 7, 7, 17
RESNET, DINOV2, CONVNEXT = "resnet50", "vit_small_patch14_dinov2", "convnext_tiny"
_TINY = {RESNET: "test_resnet", DINOV2: "test_vit", CONVNEXT: "test_convnext"}


def jpegs(count):
    """854x480, of about 35 kB as stored frames are. Any 32 in a row differ."""
    return [_jpeg(number % 32) for number in range(count)]


@cache
def _jpeg(seed):
    random, file = np.random.default_rng(seed), io.BytesIO()
    colours = random.integers(128, size=3) + random.integers(128, size=(9, 16, 3))
    Image.fromarray(colours.astype(np.uint8)).resize((854, 480)).save(file, "JPEG", quality=90)
    return file.getvalue()


def masks(count, size):
    coarse = torch.randint(CLASSES, (count, 1, 3, 4), dtype=torch.uint8)
    return F.interpolate(coarse, size, mode="nearest-exact")[:, 0]


def descriptors(count):
    """Each scene graph is held for ten samples."""
    graphs = [graph_from_mask(mask.numpy()) for mask in masks(32, (12, 16))]
    return torch.from_numpy(describe([graphs[sample // 10 % 32] for sample in range(count)], CLASSES))


def backbone(bench, architecture, spot_tools=False):
    """And the side of its input."""
    size = bench.sized(224, 64)
    encoder = create_encoder(bench.sized(architecture, _TINY[architecture]), size)
    network = Backbone(encoder, PHASES, TOOLS, spot_tools)
    return _as_if_trained(network, decode(jpegs(16), (size, size))), size


def segmenter(bench, architecture):
    """And the height and width of its input."""
    situation = Situation({"architecture": architecture})
    settings = segmenter_kind.KIND.choose_settings(bench.sized("default", "tiny"), situation)
    size = bench.sized((288, 512) if architecture == "light" else (544, 960), (64, 96))
    network = segmenter_kind.build(settings, CLASSES)
    return _as_if_trained(network, normalise(decode(jpegs(16), (64, 96)))), size


@torch.no_grad()
def _as_if_trained(network, examples):
    """New networks switch their residual branches off, so that a fault in one would not show."""
    for name, parameter in network.named_parameters():
        if name.endswith("gamma") or (name.endswith("weight") and not parameter.any()):
            parameter.fill_(0.1)
    norms = [(module, module.momentum) for module in network.modules() if isinstance(module, nn.BatchNorm2d)]
    if norms:
        for norm, _ in norms:
            norm.momentum = 1.0
            # Most units then pass their input on, which keeps a deep random network from being chaotic.
            norm.bias.copy_(norm.weight)
        network.train()(examples)
    for norm, momentum in norms:
        norm.momentum = momentum
    return network.eval()

"""Image networks rearranged for inference on a CPU.

Torch converts each convolution's weights to oneDNN's layout on every call, which costs a lone ResNet50 frame
a third of its time, and passes over the output again for each ReLU and sum, which costs a seventh.
"""

from typing import Any

import torch
from timm.layers import Attention
from timm.models.resnet import BasicBlock, Bottleneck
from torch import Tensor, nn

from surglake.models.fast.dinov2 import centred


class _PackedConvolution(nn.Module):
    def __init__(self, convolution: nn.Conv2d, input_shape: torch.Size) -> None:
        super().__init__()
        geometry = convolution.padding, convolution.stride, convolution.dilation, convolution.groups
        weight = torch.ops.mkldnn._reorder_convolution_weight(convolution.weight, *geometry, input_shape)
        self.bias = convolution.bias
        self._arguments = weight, self.bias, *geometry

    def forward(self, x: Tensor, activation: str = "none", shortcut: Tensor | None = None) -> Tensor:
        convolve = torch.ops.mkldnn._convolution_pointwise
        y: Tensor = (
            convolve(x, *self._arguments, activation, [], "")
            if shortcut is None
            else convolve.binary(x, shortcut, *self._arguments, "add", None, activation, [], None)
        )
        return y


class _FusedResidualBlock(nn.Module):
    def __init__(self, convolutions: list[nn.Module], downsample: nn.Module | None) -> None:
        super().__init__()
        self.inner, self.last = nn.ModuleList(convolutions[:-1]), convolutions[-1]
        self.downsample = downsample or nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        shortcut = self.downsample(x)
        for convolution in self.inner:
            x = convolution(x, "relu")
        y: Tensor = self.last(x, "relu", shortcut)
        return y


class _CentredKeys(nn.Module):
    def forward(self, keys: Tensor) -> Tensor:
        return centred(keys)


@torch.no_grad()
def pack(network: nn.Module, example: Tensor) -> None:
    """In place, once batch norms are folded and the weights have their final type. `example` is one frame."""
    if not torch.backends.mkldnn.is_available():
        return
    module: Any
    for module in list(network.modules()):
        # Torch's fused attention takes twice as long as two plain products.
        if getattr(module, "fused_attn", False):
            module.fused_attn = False
        if type(module) is Attention and type(module.k_norm) is nn.Identity:
            module.k_norm = _CentredKeys()
    _pack_convolutions(network, example)
    for name, module in list(network.named_modules()):
        if type(module) in (BasicBlock, Bottleneck):
            layers = [layer for layer in module.children() if layer is not module.downsample]
            layers = [layer for layer in layers if type(layer) is not nn.Identity]
            if [type(layer) for layer in layers] == [_PackedConvolution, nn.ReLU] * (len(layers) // 2):
                network.set_submodule(name, _FusedResidualBlock(layers[::2], module.downsample))


def _pack_convolutions(network: nn.Module, example: Tensor) -> None:
    # Subclasses have a forward of their own, and hooks would be lost.
    names = {
        module: name
        for name, module in network.named_modules()
        if type(module) is nn.Conv2d
        and not module._forward_hooks
        and module.bias is not None
        and module.padding_mode == "zeros"
        and not isinstance(module.padding, str)
    }
    shapes: dict[nn.Conv2d, torch.Size] = {}
    hooks = [
        module.register_forward_pre_hook(lambda m, x: shapes.update({m: x[0].shape})) for module in names
    ]
    network(example)
    for hook in hooks:
        hook.remove()
    for module, shape in shapes.items():
        network.set_submodule(names[module], _PackedConvolution(module, shape))

"""Convolution weights in oneDNN's own layout. Torch otherwise converts them on every call.

That costs a lone ResNet50 frame a third of its time.
"""

import torch
from torch import Tensor, nn


class _PackedConvolution(nn.Module):
    def __init__(self, convolution: nn.Conv2d, input_shape: torch.Size) -> None:
        super().__init__()
        self.bias = convolution.bias
        self._geometry = convolution.padding, convolution.stride, convolution.dilation, convolution.groups
        self._weight = torch.ops.mkldnn._reorder_convolution_weight(
            convolution.weight, *self._geometry, input_shape
        )

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = torch.ops.mkldnn._convolution_pointwise(
            x, self._weight, self.bias, *self._geometry, "none", [], ""
        )
        return y


@torch.no_grad()
def pack_convolutions(network: nn.Module, example: Tensor) -> None:
    """In place, for inference on a CPU, once the weights have their final type. `example` is one frame."""
    if example.device.type != "cpu" or not torch.backends.mkldnn.is_available():
        return
    # Subclasses have a forward of their own.
    names = {
        module: name
        for name, module in network.named_modules()
        if type(module) is nn.Conv2d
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

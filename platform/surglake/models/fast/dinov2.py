"""The default trunk, DINOv2-small, for inference on a CPU.

It reads timm's weights without timm, whose import and random start take longer than a ten-second clip does.
Each GELU and sum runs inside the product before it.
"""

from collections.abc import Iterator, Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

Weights = Mapping[str, Tensor]
ARCHITECTURE = "vit_small_patch14_dinov2"
_WIDTH, _HEADS, _BLOCKS, _PATCH_PX = 384, 6, 12, 14
_USUAL_ROWS = 1024


class _Norm:
    def __init__(self, weights: Weights, name: str, dtype: torch.dtype) -> None:
        self._affine = weights[f"{name}.weight"].to(dtype), weights[f"{name}.bias"].to(dtype)

    def __call__(self, x: Tensor) -> Tensor:
        return F.layer_norm(x, (_WIDTH,), *self._affine, eps=1e-6)


class _Linear:
    def __init__(self, weights: Weights, name: str, dtype: torch.dtype, scales: Tensor | None = None) -> None:
        """`scales` multiply its outputs."""
        weight, bias = weights[f"{name}.weight"], weights[f"{name}.bias"]
        if scales is not None:
            weight, bias = weight * scales[:, None], bias * scales
        packed = torch.ops.mkldnn._reorder_linear_weight(weight.to(dtype), _USUAL_ROWS)
        self._arguments = packed, bias.to(dtype)

    def __call__(self, x: Tensor, activation: str = "none") -> Tensor:
        y: Tensor = torch.ops.mkldnn._linear_pointwise(x, *self._arguments, activation, [], "none")
        return y

    def added_to(self, shortcut: Tensor, x: Tensor) -> Tensor:
        y: Tensor = torch.ops.mkldnn._linear_pointwise.binary(x, shortcut, *self._arguments, "add")
        return y


class _Block:
    def __init__(self, weights: Weights, name: str, dtype: torch.dtype) -> None:
        scaling_queries = torch.tensor([(_WIDTH / _HEADS) ** -0.5, 1, 1]).repeat_interleave(_WIDTH)
        self._norm1, self._norm2 = (_Norm(weights, f"{name}.norm{n}", dtype) for n in (1, 2))
        self._qkv = _Linear(weights, f"{name}.attn.qkv", dtype, scaling_queries)
        self._project = _Linear(weights, f"{name}.attn.proj", dtype, weights[f"{name}.ls1.gamma"])
        self._widen = _Linear(weights, f"{name}.mlp.fc1", dtype)
        self._narrow = _Linear(weights, f"{name}.mlp.fc2", dtype, weights[f"{name}.ls2.gamma"])

    def __call__(self, x: Tensor) -> Tensor:
        queries, keys, values = self._qkv(self._norm1(x)).unflatten(2, (3, _HEADS, -1)).permute(2, 0, 3, 1, 4)
        # Torch's fused attention takes twice as long as two plain products.
        attended = (queries @ centred(keys).mT).softmax(dim=-1) @ values
        x = self._project.added_to(x, attended.transpose(1, 2).flatten(2))
        return self._narrow.added_to(x, self._widen(self._norm2(x), "gelu"))


def centred(keys: Tensor) -> Tensor:
    """Softmax ignores what all keys share, and without it the logits are small enough for bf16."""
    return keys - keys.mean(dim=-2, keepdim=True)


class PackedDinov2(nn.Module):
    """An `Encoder`, with those methods of timm's that a `Backbone` calls. It takes fp32 pixels."""

    feature_width = num_features = _WIDTH
    num_prefix_tokens = 1
    pixel_mean: Sequence[float] = (0.485, 0.456, 0.406)
    pixel_std: Sequence[float] = (0.229, 0.224, 0.225)

    def __init__(self, weights: Weights, dtype: torch.dtype) -> None:
        super().__init__()
        self._dtype, self._norm = dtype, _Norm(weights, "norm", dtype)
        self._blocks = [_Block(weights, f"blocks.{n}", dtype) for n in range(_BLOCKS)]
        self._stem = weights["patch_embed.proj.weight"], weights["patch_embed.proj.bias"]
        self._class_token, self._positions = weights["cls_token"], weights["pos_embed"]

    def forward(self, images: Tensor) -> Tensor:
        return self.forward_head(self.forward_features(images))

    def forward_features(self, images: Tensor) -> Tensor:
        return self.forward_intermediates(images, ())[0]

    def forward_head(self, tokens: Tensor, pre_logits: bool = True) -> Tensor:
        return tokens[:, 0]

    def forward_intermediates(
        self, images: Tensor, blocks: Sequence[int], **_: object
    ) -> tuple[Tensor, list[Tensor]]:
        """The last tokens, and the normalised patches that leave `blocks`."""
        wanted = {*blocks, _BLOCKS - 1}
        tokens = {n: self._norm(x) for n, x in enumerate(self._through_blocks(images)) if n in wanted}
        return tokens[_BLOCKS - 1], [tokens[n][:, 1:] for n in blocks]

    def _through_blocks(self, images: Tensor) -> Iterator[Tensor]:
        # In bf16, the patch embedding would make most of the error.
        patches = F.conv2d(images, *self._stem, stride=_PATCH_PX).flatten(2).mT
        x = torch.cat([self._class_token.expand(len(images), -1, -1), patches], dim=1)
        x = (x + self._positions).to(self._dtype)
        for block in self._blocks:
            yield (x := block(x))

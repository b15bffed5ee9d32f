"""OCRNet (Yuan et al., 2020): each pixel attends to one pooled vector per class region."""

from collections.abc import Sequence
from contextlib import nullcontext

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.ops import Conv2dNormActivation as Block

from surglake.models.segmenters.lovasz import lovasz_softmax
from surglake.models.segmenters.output import PixelScores, Total, alone, resize
from surglake.models.segmenters.recompute import recomputing_blocks

AUXILIARY_WEIGHT = 0.4


class OcrNet(nn.Module):
    """`encoder` gives its last two stages, at the same stride, with these `channels`."""

    def __init__(self, encoder: nn.Module, channels: Sequence[int], class_count: int, width: int) -> None:
        super().__init__()
        key_width = width // 2
        self.encoder = encoder
        self.saves_memory = False
        self.regions = nn.Sequential(Block(channels[0], width, 3), nn.Conv2d(width, class_count, 1))
        self.pixels = Block(channels[1], width, 3)
        self.query = nn.Sequential(Block(width, key_width, 1), Block(key_width, key_width, 1))
        self.key = nn.Sequential(Block(width, key_width, 1), Block(key_width, key_width, 1))
        self.value = Block(width, key_width, 1)
        self.context = Block(key_width, width, 1)
        self.head = nn.Sequential(
            Block(2 * width, width, 1), nn.Dropout2d(0.05), nn.Conv2d(width, class_count, 1)
        )

    def forward(self, images: Tensor) -> PixelScores:
        with recomputing_blocks(self.encoder) if self.training and self.saves_memory else nullcontext():
            earlier, last = self.encoder(images)
        coarse, pixels = self.regions(earlier), self.pixels(last)
        # (batch, width, classes, 1): a picture of one column, so that the same blocks apply.
        objects = (pixels.flatten(2) @ coarse.flatten(2).softmax(-1).mT)[..., None]
        maps = self.query(pixels), self.key(objects), self.value(objects)
        attended = F.scaled_dot_product_attention(*(m.flatten(2).mT for m in maps))
        context = self.context(attended.mT.unflatten(2, pixels.shape[2:]))
        return PixelScores(self.head(torch.cat([context, pixels], 1)), auxiliary=coarse)

    def loss(self, output: PixelScores, masks: Tensor, total: Total = alone) -> Tensor:
        heads = output.scores.float(), output.auxiliary.float()
        main, coarse = (lovasz_softmax(resize(logits, masks), masks, total) for logits in heads)
        return main + AUXILIARY_WEIGHT * coarse

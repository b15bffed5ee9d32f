"""Small heads on the patches of a frozen vision transformer, such as the default backbone's DINOv2."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.ops import Conv2dNormActivation

from surglake.models.backbones import Backbone
from surglake.models.segmenters.lovasz import entropy_and_lovasz
from surglake.models.segmenters.output import PixelScores, Total, alone, resize

_MEMBERS = 3
"""With a few dozen surgeries, an ensemble gains more than any larger head does."""
_SCORE_ROWS = 48
_DROPOUT = 0.1


class _Head(nn.Module):
    def __init__(self, channels: int, class_count: int, width: int, zoom: int) -> None:
        super().__init__()
        self.project, self.zoom = Conv2dNormActivation(channels, width, 1), zoom
        self.context = nn.ModuleList(Conv2dNormActivation(width, width, dilation=step) for step in (1, 2))
        self.coarse = nn.Conv2d(width, class_count, 1)
        # A patch knows where inside it an edge lies. Classes have an axis of their own, for `start_from`.
        self.fine = nn.Parameter(torch.zeros(class_count, zoom**2, width))

    def forward(self, maps: Tensor) -> Tensor:
        maps = self.project(maps)
        for layer in self.context:
            maps = maps + layer(F.dropout2d(maps, _DROPOUT, self.training))
        maps = F.dropout2d(maps, _DROPOUT, self.training)
        fine = F.pixel_shuffle(F.conv2d(maps, self.fine.flatten(0, 1)[..., None, None]), self.zoom).float()
        return fine + resize(self.coarse(maps).float(), fine)


class PatchHeads(nn.Module):
    def __init__(self, channels: int, rows: int, class_count: int, width: int) -> None:
        super().__init__()
        self.rows, zoom = rows, max(2, round(_SCORE_ROWS / rows))
        self.members = nn.ModuleList(_Head(channels, class_count, width, zoom) for _ in range(_MEMBERS))

    def forward(self, patches: Tensor) -> PixelScores:
        """From (batch, patches, channels). The scores are the mean of those in `auxiliary`."""
        maps = patches.unflatten(1, (self.rows, -1)).permute(0, 3, 1, 2)
        each = [member(maps) for member in self.members]
        return PixelScores(torch.stack(each).mean(0), auxiliary=each)


class DinoSegmenter(nn.Module):
    """Unlike the others it takes what its `Backbone` takes: pixels from 0 to 255, of one `size`."""

    def __init__(self, encoder: Backbone, class_count: int, width: int) -> None:
        super().__init__()
        self.encoder, grid = encoder.requires_grad_(False), encoder.trunk.patch_embed
        self.size: tuple[int, int] = grid.img_size
        depth = len(encoder.trunk.blocks)
        self.blocks = sorted({math.ceil(depth * share) - 1 for share in (0.25, 0.5, 0.75, 1)})
        self.channels = len(self.blocks) * encoder.trunk.num_features
        self.heads = PatchHeads(self.channels, grid.grid_size[0], class_count, width)

    def forward(self, pixels: Tensor) -> PixelScores:
        _, blocks = self.encoder.features_and_blocks(pixels, self.blocks)
        output: PixelScores = self.heads(torch.cat(blocks, dim=2))
        return output

    def loss(self, output: PixelScores, masks: Tensor, total: Total = alone) -> Tensor:
        """Each member learns alone, so that they make different mistakes."""
        return torch.stack([entropy_and_lovasz(scores, masks, total) for scores in output.auxiliary]).mean()

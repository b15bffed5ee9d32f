"""A feature pyramid on a small encoder, quick enough for live video on a CPU."""

from collections.abc import Sequence

from torch import Tensor, nn
from torchvision.ops import Conv2dNormActivation

from surglake.models.segmenters.lovasz import entropy_and_lovasz
from surglake.models.segmenters.output import PixelScores, Total, alone, resize


class LightSegmenter(nn.Module):
    """`encoder` gives a list of maps, finest first, with these `channels`."""

    def __init__(self, encoder: nn.Module, channels: Sequence[int], class_count: int, width: int) -> None:
        super().__init__()
        self.encoder = encoder
        self.laterals = nn.ModuleList(Conv2dNormActivation(count, width, 1) for count in channels)
        self.head = nn.Sequential(Conv2dNormActivation(width, width, 3), nn.Conv2d(width, class_count, 1))

    def forward(self, images: Tensor) -> PixelScores:
        levels = [lateral(maps) for lateral, maps in zip(self.laterals, self.encoder(images), strict=True)]
        merged = levels.pop()
        for finer in reversed(levels):
            merged = finer + resize(merged, finer)
        return PixelScores(self.head(merged))

    def loss(self, output: PixelScores, masks: Tensor, total: Total = alone) -> Tensor:
        return entropy_and_lovasz(output.scores, masks, total)

"""Training a segmenter on frames and their ground-truth masks."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor
from torchvision import tv_tensors
from torchvision.transforms import v2

from surglake.bundle import Bundle
from surglake.evaluation.segmentation import mask_confusion, mask_scores
from surglake.kinds.segmenter import SegmenterSettings
from surglake.lake.samples import Stored
from surglake.masks import IGNORE
from surglake.models.runtime import fast_dtype
from surglake.models.segmenters.output import PixelScores, alone, normalise, to_mask
from surglake.training.batch_sizing import size_batch
from surglake.training.data.masked_frames import MaskedFrames
from surglake.training.data.repeat_factors import draw_repeats, repeat_factors
from surglake.training.starting import initial_network
from surglake.training.worker_group import WorkerGroup
from surglake_schemas.errors import SurglakeError
from surglake_schemas.manifest import Manifest

Example = tuple[str | None, Stored, Stored, list[int]]
"""A video's split, frames and masks, and the model's id for each of its dataset's classes."""
_ROOMY_CARD_BYTES = 20 * 2**30


def _augmentation(settings: SegmenterSettings) -> v2.Transform:
    steps: list[v2.Transform] = [
        v2.RandomHorizontalFlip(0.5 * settings.flip),
        v2.RandomVerticalFlip(0.5 * settings.flip),
    ]
    if settings.colour:
        steps.append(v2.ColorJitter(settings.colour, settings.colour, settings.colour))
    if settings.rotation_degrees or settings.scale:
        steps.append(
            v2.RandomAffine(
                settings.rotation_degrees,
                translate=(settings.scale / 2,) * 2,
                scale=(1 - settings.scale, 1 + settings.scale),
                interpolation=v2.InterpolationMode.BILINEAR,
                fill={tv_tensors.Mask: IGNORE, "others": 0},
            )
        )
    return v2.Compose(steps)


def _any_card_is_small(group: WorkerGroup) -> bool:
    """The workers must agree, as those that share batch statistics would otherwise wait for each other."""
    if group.device.type != "cuda":
        return False
    is_small = torch.cuda.mem_get_info(group.device)[1] < _ROOMY_CARD_BYTES
    return bool(group.sum(torch.tensor(int(is_small))))


class SegmenterTask:
    def __init__(
        self, manifest: Manifest, examples: Sequence[Example], group: WorkerGroup, start: Bundle | None = None
    ) -> None:
        self.settings = settings = SegmenterSettings(**manifest.settings)
        self.manifest, self.group, self.dtype = manifest, group, fast_dtype(group.device)
        size = manifest.network["height_px"], manifest.network["width_px"]
        self.train, self.val = (
            MaskedFrames(
                [example[1:] for example in examples if example[0] == wanted],
                size,
                manifest.finds_picture,
                group,
            )
            for wanted in ("train", "val")
        )
        if not len(self.train):
            raise SurglakeError("No mask in the train split belongs to a stored frame")
        self.model = initial_network(manifest, start)
        self.model.to(group.device, memory_format=torch.channels_last)
        if hasattr(self.model, "saves_memory"):
            self.model.saves_memory = _any_card_is_small(group)
        self.augment = _augmentation(settings)
        factors = repeat_factors(self.train.classes_present(len(manifest.classes)), settings.repeat_threshold)
        self.factors = factors * max(1, settings.min_epoch_frames / factors.sum())
        self.sizing = size_batch(settings, group, round(self.factors.sum()), self.model, self._trial_loss)
        self.steps_per_epoch = math.ceil(self.factors.sum() / max(self.sizing.frames, group.size))

    def optimizer(self) -> torch.optim.Optimizer:
        settings, encoder = self.settings, set(self.model.encoder.parameters())
        groups = [
            {"params": [p for p in self.model.parameters() if (p in encoder) == inside], "lr": rate}
            for inside, rate in (
                (False, self.sizing.learning_rate),
                (True, self.sizing.learning_rate * settings.encoder_rate),
            )
        ]
        return torch.optim.AdamW(groups, weight_decay=settings.weight_decay, fused=True)

    def batches(self, random: np.random.Generator) -> Iterator[tuple[Tensor, Tensor]]:
        return self.train.batches(draw_repeats(self.factors, random), self.sizing.frames, self.group, random)

    def loss(self, batch: tuple[Tensor, Tensor]) -> tuple[Tensor, float]:
        # Half precision would bend the pixel grid.
        with torch.autocast(self.group.device.type, enabled=False):
            changed = [
                self.augment(pixels, tv_tensors.Mask(mask)) for pixels, mask in zip(*batch, strict=True)
            ]
        pixels, masks = map(torch.stack, zip(*changed, strict=True))
        return self._share_of_loss(self._segment(pixels), masks)

    def _segment(self, pixels: Tensor) -> PixelScores:
        output: PixelScores = self.model(normalise(pixels))
        return output

    def _share_of_loss(self, output: PixelScores, masks: Tensor) -> tuple[Tensor, float]:
        with torch.autocast(self.group.device.type, enabled=False):
            part = self.model.loss(output, masks, self.group.sum if self.group.size > 1 else alone)
        # Magnified, so that the loop's mean over workers, weighted by frames, is the sum of their parts.
        frames = self.group.sum(torch.full((), len(masks), device=masks.device))
        return part * (frames / len(masks)), len(masks)

    def validate(self) -> Tensor:
        count = len(self.manifest.classes)
        confusion = np.zeros((count, count + 1), np.int64)
        for output, masks in self._validation_outputs(self.group.batch_size(self.sizing.frames)):
            for scores, mask in zip(output.scores, masks.cpu().numpy(), strict=True):
                confusion += mask_confusion(mask, to_mask(scores, mask.shape).cpu().numpy(), count)
        return torch.from_numpy(confusion)

    def _validation_outputs(self, batch_size: int) -> Iterator[tuple[PixelScores, Tensor]]:
        for pixels, masks in self.val.batches(np.ones(len(self.val), int), batch_size, self.group, None):
            yield self._segment(pixels), masks

    def scores(self, counts: Tensor) -> dict[str, float]:
        found = mask_scores(
            counts.numpy(), self.manifest.anatomy_class_ids, self.manifest.instrument_class_ids
        )
        return {name: value for name, value in found.items() if value is not None}

    def _trial_loss(self, frames: int) -> Tensor:
        """With every class in every frame, which takes the most memory."""
        size, device = (
            (self.manifest.network["height_px"], self.manifest.network["width_px"]),
            self.group.device,
        )
        masks = torch.randint(len(self.manifest.classes), (frames, *size), dtype=torch.uint8, device=device)
        return self.loss((torch.zeros(frames, 3, *size, dtype=torch.uint8, device=device), masks))[0]

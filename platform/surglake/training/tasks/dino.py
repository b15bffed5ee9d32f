"""Training a segmenter's head on a frozen trunk, which then needs to see each frame only once."""

import copy
import logging
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from surglake.models.backbones import Backbone
from surglake.models.fast.preparing import for_inference
from surglake.models.runtime import to_device
from surglake.models.segmenters.output import PixelScores
from surglake.training.data.repeat_factors import draw_repeats
from surglake.training.tasks.segmenter import SegmenterTask
from surglake.training.worker_group import WorkerGroup

_FRAMES_PER_PASS = {"cpu": 2, "cuda": 32}


class DinoTask(SegmenterTask):
    """If the patches cannot be kept, the trunk runs in every step, as another segmenter's encoder does."""

    def optimizer(self) -> torch.optim.Optimizer:
        rate, decay = self.sizing.learning_rate, self.settings.weight_decay
        return torch.optim.AdamW(self.model.heads.parameters(), rate, weight_decay=decay, fused=True)

    def batches(self, random: np.random.Generator) -> Iterator[tuple[Tensor, Tensor]]:
        if self._kept is None:
            yield from super().batches(random)
            return
        order = random.permutation(np.repeat(np.arange(len(self.train)), draw_repeats(self.factors, random)))
        # DDP needs every worker to have a part of every batch.
        order = np.resize(order, max(len(order), self.group.size))
        for rows in np.array_split(order, max(1, len(order) // max(self.sizing.frames, self.group.size))):
            yield self._take(self.group.share(rows.tolist()))

    def loss(self, batch: tuple[Tensor, Tensor]) -> tuple[Tensor, float]:
        inputs, masks = batch
        if inputs.dtype == torch.uint8:
            return super().loss(batch)
        return self._share_of_loss(self.model.heads(inputs), masks)

    def _segment(self, pixels: Tensor) -> PixelScores:
        return self.model.heads(self._patches(pixels))

    def _validation_outputs(self, batch_size: int) -> Iterator[tuple[PixelScores, Tensor]]:
        if self._kept is None:
            yield from super()._validation_outputs(batch_size)
            return
        rows = self.group.share(range(len(self.train), len(self._kept)))
        for start in range(0, len(rows), batch_size):
            patches, masks = self._take(rows[start : start + batch_size])
            yield self.model.heads(patches), masks

    def _take(self, rows: Sequence[int]) -> tuple[Tensor, Tensor]:
        assert self._kept is not None
        patches, masks = (torch.from_numpy(self._kept[name][list(rows)]) for name in ("patches", "mask"))
        return to_device(patches, self.group.device).to(self.dtype), to_device(masks, self.group.device)

    @cached_property
    def _trunk(self) -> Backbone:
        """As it will run once the segmenter is trained."""
        return for_inference(copy.deepcopy(self.model.encoder).eval(), self.model.size, self.group.device)

    @torch.no_grad()
    def _patches(self, pixels: Tensor) -> Tensor:
        with torch.autocast(self.group.device.type, enabled=False):
            return torch.cat(self._trunk.features_and_blocks(pixels, self.model.blocks)[1], dim=2)

    @cached_property
    def _kept(self) -> np.ndarray | None:
        """The patches and mask of each training frame, and then of each validation frame.

        They are in a file, so a large set need not fit in memory. It has no name, so it ends with the process
        and leaves nothing for an erasure to find.
        """
        if self.settings.augments:
            return None
        shape = self.model.encoder.trunk.patch_embed.num_patches, self.model.channels
        frame = np.dtype([("patches", np.float16, shape), ("mask", np.uint8, self.model.size)], align=True)
        count, folder = len(self.train) + len(self.val), tempfile.gettempdir()
        has_room = 2 * self.group.size * count * frame.itemsize < shutil.disk_usage(folder).free
        if not all(self.group.gather(has_room)):
            logging.getLogger("surglake").warning(
                "Warning: %s has too little room for %.1f GB of patches, so the trunk runs in every epoch. "
                "Set TMPDIR to a larger folder to train faster",
                folder,
                count * frame.itemsize / 1e9,
            )
            return None
        alone, size = WorkerGroup(self.group.device), _FRAMES_PER_PASS[self.group.device.type]
        with tempfile.TemporaryFile(dir=folder) as file:
            for frames in (self.train, self.val):
                for pixels, masks in frames.batches(np.ones(len(frames), int), size, alone, None):
                    rows = np.zeros(len(masks), frame)
                    rows["patches"], rows["mask"] = (
                        self._patches(pixels).half().cpu().numpy(),
                        masks.cpu().numpy(),
                    )
                    file.write(rows.tobytes())
            file.flush()
            return np.memmap(file, frame, "r")

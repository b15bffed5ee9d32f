"""Training a frozen backbone's tool spotter. The trunk sees only a sample of the frames, once."""

import copy
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from scipy.optimize import brentq
from torch import Tensor
from torch.nn import functional as F

from surglake.bundle import Bundle
from surglake.inference.pictures import Pictures
from surglake.kinds.backbone import BackboneSettings
from surglake.lake.samples import Stored
from surglake.models.fast.preparing import for_inference
from surglake.models.runtime import fast_dtype, to_device
from surglake.timeline import UNLABELLED, tool_presence
from surglake.training.data.streaming import decode_pictures, in_batches, prefetched, stream_frames
from surglake.training.starting import initial_network
from surglake.training.worker_group import WorkerGroup
from surglake_schemas.errors import SurglakeError
from surglake_schemas.manifest import Manifest
from surglake_schemas.records import Labels

_PIXELS = {"cpu": 2048 * 224**2, "cuda": 16384 * 224**2}
"""Of all the sampled frames together. DINOv2-small's patches then take 0.4 and 3.2 GB."""
_RARITY_IN_SAMPLE, _RARITY_IN_BATCH = 0.7, 0.5
"""Powers of the rarity of a frame's rarest tool. More in a batch, and those frames are learnt by heart."""


class SpotterTask:
    """It learns from training and validation videos alike, and has no score that would choose an epoch."""

    steps_per_epoch = 100

    def __init__(
        self,
        manifest: Manifest,
        videos: Sequence[tuple[Stored, Labels]],
        group: WorkerGroup,
        start: Bundle | None = None,
    ) -> None:
        self.settings = settings = BackboneSettings(**manifest.settings)
        self.group, self.dtype = group, fast_dtype(group.device)
        self.model = initial_network(manifest, start).to(group.device).eval()
        self.model.trunk.requires_grad_(False)
        by_video = [
            tool_presence(labels, frames.read(["time_s"])["time_s"].to_numpy(), manifest.tools)
            for frames, labels in videos
        ]
        tools = np.concatenate(by_video)
        count = _PIXELS[group.device.type] // settings.size_px**2
        chances, weights = _sample(tools, count)
        sampled = np.random.default_rng(settings.seed).random(len(tools)) < chances
        firsts = np.cumsum([0, *map(len, by_video)])
        frames = stream_frames([frames for frames, _ in videos], np.split(sampled, firsts[1:-1]), group, None)
        pictures = [Pictures(frames, manifest.finds_picture).located() for frames, _ in videos]

        rows = []
        self.patches: list[Tensor] = []
        network = for_inference(copy.deepcopy(self.model), settings.size_px, group.device)
        with torch.no_grad():
            for batch in prefetched(in_batches(frames, 128 if group.device.type == "cuda" else 8)):
                pixels = decode_pictures(batch, pictures, (settings.size_px,) * 2, group.device)
                self.patches += network.features_and_patches(pixels)[1].unbind()
                rows += [firsts[frame.video] + frame.position for frame in batch]
        self.tools, self.weights = to_device(torch.from_numpy(tools[rows]), group.device), weights[rows]

    def optimizer(self) -> torch.optim.Optimizer:
        assert self.model.spotter is not None
        rate, decay = self.settings.learning_rate, self.settings.weight_decay
        return torch.optim.AdamW(self.model.spotter.parameters(), rate, weight_decay=decay, fused=True)

    def batches(self, random: np.random.Generator) -> Iterator[list[int]]:
        shape = self.steps_per_epoch, self.group.batch_size(self.settings.batch_size)
        if self.patches:
            yield from random.choice(len(self.patches), shape, p=self.weights / self.weights.sum()).tolist()

    def loss(self, rows: list[int]) -> tuple[Tensor, float]:
        assert self.model.spotter is not None
        logits, tools = self.model.spotter(torch.stack([self.patches[row] for row in rows])), self.tools[rows]
        errors = F.binary_cross_entropy_with_logits(logits, tools.expand_as(logits), reduction="none")
        return (errors * (tools != UNLABELLED)).mean(), len(rows)

    def validate(self) -> Tensor:
        return torch.zeros(1)

    def scores(self, counts: Tensor) -> dict[str, float]:
        return {}


def _sample(tools: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """For each frame: its chance to be among about `count` that are kept, and its weight if it is."""
    known, present = (tools != UNLABELLED).any(axis=1), tools > 0
    if not known.any():
        raise SurglakeError("No tool label of a training video covers a sampled frame")
    rarity = (present / present[known].mean(axis=0).clip(min=1e-3)).max(axis=1).clip(min=1)
    appeal = known * rarity**_RARITY_IN_SAMPLE
    chances = known.astype(np.float64)
    if known.sum() > count:
        scale = brentq(lambda scale: (scale * appeal).clip(max=1).sum() - count, 0, 1)
        chances = (scale * appeal).clip(max=1)
    return chances, rarity**_RARITY_IN_BATCH / chances.clip(min=1e-12)

"""Training a frozen backbone's tool spotter on a sample of the frames. The trunk sees each at most once."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import brentq
from torch import Tensor
from torch.nn import functional as F

from surglake.bundle import Bundle
from surglake.extraction.patches import fill_cache
from surglake.inference.pictures import Pictures
from surglake.kinds.backbone import BackboneSettings
from surglake.lake.patches import PatchCache
from surglake.lake.samples import Stored
from surglake.models.backbones import Backbone
from surglake.models.fast.preparing import for_inference
from surglake.models.runtime import dump_tensors, fast_dtype, to_device
from surglake.prefetching import prefetched
from surglake.timeline import UNLABELLED, tool_presence
from surglake.training.data.streaming import decode_pictures, in_batches, stream_frames
from surglake.training.starting import initial_network
from surglake.training.worker_group import WorkerGroup
from surglake_schemas.errors import DamageError, SurglakeError
from surglake_schemas.manifest import Manifest
from surglake_schemas.records import Labels

_PIXELS = {"cpu": 2048 * 224**2, "cuda": 16384 * 224**2}
"""Of all the sampled frames together. DINOv2-small's patches then take 0.4 and 3.2 GB."""
_RARITY_IN_SAMPLE, _RARITY_IN_BATCH = 0.7, 0.5
"""Powers of the rarity of a frame's rarest tool. More in a batch, and those frames are learnt by heart."""
_FRAMES_PER_STEP, _STEPS_PER_EPOCH = 16, (25, 100)
"""An epoch of the default recipe shows each frame about twice, within these bounds."""
_SHARE_WORTH_CACHING = 0.2
"""Of a larger sample, whole videos are cached at once, so that extraction need not run those frames again."""

Patches = Iterator[tuple[tuple[int, int], Tensor]]
"""Of one frame after another, each with its video's position in the list and its own in the video."""


class Batch(NamedTuple):
    rows: list[int]
    scenes: list[tuple[int, int]]
    """For each row, two more: the difference between their mean patches is added to all of its patches."""


class SpotterTask:
    """It learns from training and validation videos alike, and has no score that would choose an epoch."""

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
        wanted = np.split(sampled, firsts[1:-1])
        self.steps_per_epoch = int(np.clip(sampled.sum() // _FRAMES_PER_STEP, *_STEPS_PER_EPOCH))
        stored = [frames for frames, _ in videos]
        cached = {} if group.size > 1 else dict(self._cached(manifest, stored, wanted))
        for video, position in cached:
            wanted[video][position] = False
        patches = cached | dict(self._computed(manifest, stored, wanted))
        rows = [firsts[video] + position for video, position in sorted(patches)]
        self.patches = [patches[frame] for frame in sorted(patches)]
        self.scenes = [each.float().mean(dim=0) for each in self.patches]
        self.tools, self.weights = to_device(torch.from_numpy(tools[rows]), group.device), weights[rows]

    def _cached(self, manifest: Manifest, videos: list[Stored], wanted: list[np.ndarray]) -> Patches:
        if not PatchCache.suits(manifest):
            return
        cache = PatchCache.of(videos[0].slot.root, manifest, dump_tensors(self.model.state_dict()))
        is_mostly_sampled = np.concatenate(wanted).mean() > _SHARE_WORTH_CACHING
        if is_mostly_sampled and self.group.device.type == "cpu":
            fill_cache(cache, manifest, self._trunk, videos)
        for video, chunks in cache.chunks(dict(enumerate(videos))).items():
            for chunk in chunks:
                if len(inside := np.flatnonzero(wanted[video][chunk.rows.start : chunk.rows.stop])):
                    with suppress(DamageError):
                        patches = torch.from_numpy(chunk.read()["patches"][inside]).to(
                            self.group.device, self.dtype
                        )
                        yield from zip(((video, chunk.rows[n]) for n in inside), patches, strict=True)

    @torch.no_grad()
    def _computed(self, manifest: Manifest, videos: list[Stored], wanted: list[np.ndarray]) -> Patches:
        if not any(rows.any() for rows in wanted):
            return
        device, size_px = self.group.device, self.settings.size_px
        unlocated = (Pictures(frames, manifest.finds_picture) for frames in videos)
        pictures = [
            each.located() if rows.any() else each for each, rows in zip(unlocated, wanted, strict=True)
        ]
        frames = stream_frames(videos, wanted, self.group, None)
        for batch in prefetched(in_batches(frames, 128 if device.type == "cuda" else 8)):
            _, patches = self._trunk.features_and_patches(
                decode_pictures(batch, pictures, (size_px,) * 2, device)
            )
            yield from zip(((frame.video, frame.position) for frame in batch), patches, strict=True)

    @cached_property
    def _trunk(self) -> Backbone:
        network = copy.deepcopy(self.model)
        network.spotter = None
        return for_inference(network, self.settings.size_px, self.group.device)

    def optimizer(self) -> torch.optim.Optimizer:
        assert self.model.spotter is not None
        rate, decay = self.settings.learning_rate, self.settings.weight_decay
        return torch.optim.AdamW(self.model.spotter.parameters(), rate, weight_decay=decay, fused=True)

    def batches(self, random: np.random.Generator) -> Iterator[Batch]:
        shape = self.steps_per_epoch, self.group.batch_size(self.settings.batch_size)
        if not self.patches:
            return
        for rows in random.choice(len(self.patches), shape, p=self.weights / self.weights.sum()).tolist():
            pairs = (
                random.integers(len(self.patches), size=(len(rows), 2)) if self.settings.scene_shift else ()
            )
            yield Batch(rows, [(int(to), int(away)) for to, away in pairs])

    def loss(self, batch: Batch) -> tuple[Tensor, float]:
        assert self.model.spotter is not None
        rows, patches = batch.rows, torch.stack([self.patches[row] for row in batch.rows])
        if batch.scenes:
            # Attention spreads the scene into every patch, and a rare tool would be learnt by its few scenes.
            shifts = torch.stack([self.scenes[to] - self.scenes[away] for to, away in batch.scenes])
            patches += (self.settings.scene_shift * shifts[:, None]).to(patches.dtype)
        logits = self.model.spotter.learning(patches)
        tools = self.tools[rows]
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
        raise SurglakeError("No tool label or tag of a training video covers a sampled frame")
    rarity = (present / present[known].mean(axis=0).clip(min=1e-3)).max(axis=1).clip(min=1)
    appeal = known * rarity**_RARITY_IN_SAMPLE
    chances = known.astype(np.float64)
    if known.sum() > count:
        scale = brentq(lambda scale: (scale * appeal).clip(max=1).sum() - count, 0, 1)
        chances = (scale * appeal).clip(max=1)
    return chances, rarity**_RARITY_IN_BATCH / chances.clip(min=1e-12)

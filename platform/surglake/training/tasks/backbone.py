"""Training an encoder frame by frame, on phases and, where they are labelled, tools."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from surglake.bundle import Bundle
from surglake.inference.pictures import Pictures
from surglake.kinds import find_kind
from surglake.kinds.backbone import BackboneSettings
from surglake.lake import Lake
from surglake.lake.freshness import pooled_fingerprints
from surglake.lake.pools import Pool
from surglake.lake.samples import Stored
from surglake.models.encoders import ALEXNET
from surglake.models.pretrained import RANDOM, pretrained_file, timm_repository
from surglake.models.runtime import fast_dtype, to_device
from surglake.timeline import UNLABELLED, phase_ids, timestamp_ids, tool_presence
from surglake.training.batch_sizing import size_batch
from surglake.training.data.augmentation import augment
from surglake.training.data.streaming import (
    StoredFrame,
    collated,
    decode_pictures,
    in_batches,
    stream_batches,
    stream_frames,
)
from surglake.training.losses import class_weights, mean_accuracy, phase_loss
from surglake.training.plan import Plan, Request, draft_manifest, settings_for
from surglake.training.starting import initial_network
from surglake.training.tasks.spotter import SpotterTask
from surglake.training.worker_group import WorkerGroup
from surglake_schemas.errors import SurglakeError, UsageError
from surglake_schemas.manifest import Manifest
from surglake_schemas.records import Labels, video_key

Example = tuple[str | None, Stored, Labels]
"""A video's split, frames and labels."""


def plan(lake: Lake, request: Request) -> Plan:
    frames = {dataset: lake.frames(dataset) for dataset in request.datasets}
    labels = Pool.of(lake, request.datasets).labels(lake)
    with_tools = pooled_fingerprints(lake, request.datasets, "backbone", {}, tools_only=True)
    # Tags are too few to fine-tune on, in however many videos they lie.
    with_spans = [
        video_id
        for dataset, videos in labels.items()
        for video_id, found in videos.items()
        if found.tool_spans and video_key(dataset, video_id) in with_tools
    ]
    everyone = [found for videos in labels.values() for found in videos.values()]
    if sum(bool(found.timestamps) - bool(found.confirmed.phases) for found in everyone) > 0:
        request = replace(request, has_gpu=False)  # Timestamps are too few as well, even for a GPU's recipe.
    settings = settings_for(request, len(with_spans) or min(len(with_tools), 1), only_tags=not with_spans)
    spots_tools = isinstance(settings, BackboneSettings) and settings.spot_tools
    if spots_tools and not with_tools:
        raise UsageError(
            f"spot_tools needs tool labels or tags, and no training video of {request.dataset!r} has any"
        )
    if not frames[request.dataset]:
        raise SurglakeError(
            f"{request.dataset!r} has no frames. To learn from tool labels, give the option `input=tools`"
        )
    if (
        isinstance(settings, BackboneSettings)
        and settings.weights != RANDOM
        and not request.start_from
        and settings.architecture != ALEXNET
    ):
        pretrained_file(timm_repository(settings.architecture), settings.weights)  # Fail before Ray starts.
    manifest, videos = draft_manifest(lake, request, settings, network={})
    examples = [(v.split, frames[v.dataset][v.video_id], labels[v.dataset][v.video_id]) for v in videos]
    if isinstance(settings, BackboneSettings) and settings.tool_head:
        tag_count = sum(len({tag.time_s for tag in found.tags}) for *_, found in examples)
        manifest = manifest.model_copy(update={"tag_count": tag_count})
    if spots_tools:
        return Plan(manifest, settings, partial(SpotterTask, manifest, [example[1:] for example in examples]))
    return Plan(manifest, settings, partial(BackboneTask, manifest, examples))


class Batch(NamedTuple):
    pixels: Tensor
    phases: Tensor
    tools: Tensor
    videos: Tensor


@dataclass(frozen=True)
class _Split:
    pictures: list[Pictures]
    phases: list[np.ndarray]
    tools: list[np.ndarray]

    @classmethod
    def of(
        cls,
        examples: Sequence[Example],
        split: str,
        manifest: Manifest,
        tools: list[str],
        group: WorkerGroup,
        unconfirmed: bool = False,
    ) -> "_Split":
        def read(frames: Stored) -> tuple[Pictures, np.ndarray]:
            return Pictures(frames, manifest.finds_picture).located(), frames.read(["time_s"])[
                "time_s"
            ].to_numpy()

        found, chosen = cls([], [], []), [example for example in examples if example[0] == split]
        seen = group.map(read, [frames for _, frames, _ in chosen])
        for (*_, labels), (pictures, times_s) in zip(chosen, seen, strict=True):
            found.pictures.append(pictures)
            ids = phase_ids(labels, times_s, manifest.phases, unconfirmed)
            clicks = timestamp_ids(labels, times_s, manifest.phases) if split == "train" else ids
            found.phases.append(np.where(ids == UNLABELLED, clicks, ids))
            found.tools.append(tool_presence(labels, times_s, tools))
        return found

    @property
    def stored(self) -> list[Stored]:
        return [pictures.frames for pictures in self.pictures]

    @property
    def labelled(self) -> list[np.ndarray]:
        pairs = zip(self.phases, self.tools, strict=True)
        return [(phases != UNLABELLED) | (tools != UNLABELLED).any(axis=1) for phases, tools in pairs]


class BackboneTask:
    def __init__(
        self, manifest: Manifest, examples: Sequence[Example], group: WorkerGroup, start: Bundle | None = None
    ) -> None:
        self.settings = settings = find_kind(manifest.kind).settings(**manifest.settings)
        self.group, self.dtype = group, fast_dtype(group.device)
        self.model = initial_network(manifest, start)
        self.model.to(group.device, memory_format=torch.channels_last)
        self.model.trunk.requires_grad_(not settings.frozen)
        tools = manifest.tools if settings.tool_head else []
        self.train = _Split.of(examples, "train", manifest, tools, group, settings.learn_unconfirmed)
        self.val = _Split.of(examples, "val", manifest, [], group)
        self.weights = class_weights(self.train.phases, len(manifest.phases), 1).to(group.device)
        frames = sum(int(mask.sum()) for mask in self.train.labelled)
        self.sizing = size_batch(settings, group, frames, self.model, self._trial_loss)
        self.steps_per_epoch = math.ceil(frames / max(self.sizing.frames, group.size))

    def optimizer(self) -> torch.optim.Optimizer:
        learning = [parameter for parameter in self.model.parameters() if parameter.requires_grad]
        return torch.optim.AdamW(
            learning, self.sizing.learning_rate, weight_decay=self.settings.weight_decay, fused=True
        )

    def batches(self, random: np.random.Generator) -> Iterator[Batch]:
        self.model.trunk.train(not self.settings.frozen)
        split = self.train
        return self._collated(
            split, stream_batches(split.stored, split.labelled, self.group, random, self.sizing.frames)
        )

    def loss(self, batch: Batch) -> tuple[Tensor, float]:
        features = self.model(augment(batch.pixels, self.settings))
        loss = features.new_zeros((), dtype=torch.float32)
        if self.model.phase_head is not None:
            loss = loss + phase_loss(self.model.phase_head(features), batch.phases, self.weights)
        if self.model.tool_head is not None:
            logits, known = self.model.tool_head(features).float(), batch.tools != UNLABELLED
            errors = F.binary_cross_entropy_with_logits(logits, batch.tools, reduction="none")
            loss = loss + (errors * known).mean(dim=1).sum()
        return loss / len(features), len(features)

    def validate(self) -> Tensor:
        counts = torch.zeros(len(self.val.pictures), 2, dtype=torch.float64)
        frames = stream_frames(self.val.stored, self.val.labelled, self.group, None)
        for batch in self._collated(
            self.val, in_batches(frames, 128 if self.group.device.type == "cuda" else 16)
        ):
            assert self.model.phase_head is not None
            correct = (self.model.phase_head(self.model(batch.pixels)).argmax(-1) == batch.phases).cpu()
            counts.index_add_(
                0, batch.videos.cpu(), torch.stack([correct, torch.ones_like(correct)], 1).double()
            )
        return counts

    def scores(self, counts: Tensor) -> dict[str, float]:
        return mean_accuracy(counts)

    def _trial_loss(self, frames: int) -> Tensor:
        self.model.trunk.train(not self.settings.frozen)
        pixels = torch.zeros(
            frames, 3, *(self.settings.size_px,) * 2, dtype=torch.uint8, device=self.group.device
        )
        phases = torch.zeros(frames, dtype=torch.int64, device=self.group.device)
        tools = torch.zeros(frames, self.train.tools[0].shape[1], device=self.group.device)
        return self.loss(Batch(pixels, phases, tools, phases))[0]

    def _collated(self, split: _Split, batches: Iterator[list[StoredFrame]]) -> Iterator[Batch]:
        def collate(frames: list[StoredFrame]) -> Batch:
            tensors = (
                decode_pictures(frames, split.pictures, (self.settings.size_px,) * 2),
                torch.tensor([split.phases[frame.video][frame.position] for frame in frames]),
                torch.from_numpy(np.stack([split.tools[frame.video][frame.position] for frame in frames])),
                torch.tensor([frame.video for frame in frames]),
            )
            return Batch(*(to_device(tensor, self.group.device) for tensor in tensors))

        return collated(collate, batches)

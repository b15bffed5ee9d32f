"""Training a TCN or an LSTM, one whole video per step."""

import math
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from surglake.bundle import Bundle
from surglake.graphs.descriptor import descriptor_width
from surglake.inference.inputs import VideoInputs
from surglake.inference.networks import build_temporal
from surglake.lake import Lake
from surglake.timeline import UNLABELLED
from surglake.training.losses import class_weights, count_correct, mean_accuracy, phase_loss, smoothing_loss
from surglake.training.plan import Plan, Request, draft_manifest
from surglake.training.sequences import find_sources, labelled_sequences
from surglake.training.team import Team
from surglake_schemas.errors import SurglakeError, UsageError
from surglake_schemas.manifest import Manifest, Role
from surglake_schemas.settings.base import preset, resolve
from surglake_schemas.settings.temporal import TEMPORAL_PRESETS, TEMPORAL_SETTINGS, TemporalSettings
from surglake_schemas.tables import FEATURES, GROUND_TRUTH, IMPORTED, SCENE_GRAPHS, TOOL_LABELS


def choose_settings(request: Request) -> TemporalSettings:
    values = preset(TEMPORAL_PRESETS[request.kind], request.preset)
    return resolve(TEMPORAL_SETTINGS[request.kind], values, request.overrides)


def plan(lake: Lake, request: Request) -> Plan:
    settings = choose_settings(request)
    parents: dict[Role, Bundle] = {}
    inputs = {}
    if settings.input == "tools":
        inputs[TOOL_LABELS.name] = GROUND_TRUTH
    else:
        backbone = _backbone(lake, request)
        inputs[FEATURES.name] = backbone.id if backbone else IMPORTED
        parents |= {"backbone": backbone} if backbone else {}
    if settings.input == "fused":
        segmenter = lake.models.choose("segmenter", request.dataset, request.parents.get("segmenter"))
        if segmenter is None:
            raise UsageError("A fused model needs a segmenter: run `surglake train segmenter`")
        parents["segmenter"], inputs[SCENE_GRAPHS.name] = segmenter, segmenter.id

    manifest, videos = draft_manifest(lake, request, settings, {}, parents, inputs)
    sources = find_sources(lake, manifest, videos)
    network = {"width": _input_width(manifest, sources), "embedding_width": 0}
    manifest = manifest.model_copy(update={"network": network, "offline": settings.offline})
    return Plan(manifest, settings, partial(TemporalTask, manifest, sources))


def _backbone(lake: Lake, request: Request) -> Bundle | None:
    """None stands for the features that the user imported."""
    named = request.parents.get("backbone")
    if named == IMPORTED or (named is None and lake.current(FEATURES, request.dataset, IMPORTED)):
        return None
    backbone = lake.models.choose("backbone", request.dataset, named)
    if backbone is None or not lake.frames(request.dataset):
        raise UsageError(
            f"{request.dataset!r} has no features: run `surglake train backbone` and `surglake extract features`, "
            "or learn from tool labels with --input tools"
        )
    return backbone


def _input_width(manifest: Manifest, sources: Sequence[VideoInputs]) -> int:
    if TOOL_LABELS.name in manifest.inputs:
        return len(manifest.tools)
    first_row = next(sources[0].stored[FEATURES.name].batches(["vector"], 1))
    graphs = descriptor_width(len(manifest.classes)) if SCENE_GRAPHS.name in manifest.inputs else 0
    return len(first_row["vector"][0]) + graphs


class TemporalTask:
    dtype = torch.float32
    """These networks are too small to gain from half precision."""

    def __init__(self, manifest: Manifest, sources: Sequence[VideoInputs], team: Team) -> None:
        self.settings, self.team = TEMPORAL_SETTINGS[manifest.kind](**manifest.settings), team
        self.train, self.val = (labelled_sequences(sources, manifest, split) for split in ("train", "val"))
        if not self.train:
            raise SurglakeError("No label in the train split covers a sampled frame")
        self.model = build_temporal(manifest).to(team.device)
        targets = [sequence.targets for sequence in self.train]
        self.weights = class_weights(targets, len(manifest.phases), self.settings.balance).to(team.device)
        self.steps_per_epoch = math.ceil(len(self.train) / team.size)

    def optimizer(self) -> torch.optim.Optimizer:
        rate, decay = self.settings.learning_rate, self.settings.weight_decay
        return torch.optim.AdamW(self.model.parameters(), rate, weight_decay=decay, fused=True)

    def batches(self, random: np.random.Generator) -> Iterator[tuple[Tensor, Tensor]]:
        for index in self.team.share(random.permutation(len(self.train)).tolist()):
            yield self._tensors(self.train[index].inputs(), self.train[index].targets)

    def loss(self, batch: tuple[Tensor, Tensor]) -> tuple[Tensor, float]:
        inputs, targets = batch
        logits = self.model(inputs)
        loss = phase_loss(logits.flatten(0, 1), targets.repeat(len(logits)), self.weights)
        loss = loss / (len(logits) * self.weights[targets[targets != UNLABELLED]].sum())
        if self.settings.smoothing:
            loss = loss + self.settings.smoothing * smoothing_loss(logits)
        return loss, 1

    def validate(self) -> Tensor:
        counts = torch.zeros(len(self.val), 2, dtype=torch.float64)
        for index in self.team.share(range(len(self.val))):
            inputs, targets = self._tensors(self.val[index].inputs(), self.val[index].targets)
            counts[index] = count_correct(self.model(inputs)[-1], targets)
        return counts

    def scores(self, counts: Tensor) -> dict[str, float]:
        return mean_accuracy(counts)

    def _tensors(self, inputs: np.ndarray, targets: np.ndarray) -> tuple[Tensor, Tensor]:
        return torch.from_numpy(inputs).to(self.team.device), torch.from_numpy(targets).to(self.team.device)

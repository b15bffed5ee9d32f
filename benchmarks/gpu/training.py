"""Each kind of network through surglake's own training loop, on made-up batches."""

import copy
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn
from torch.nn import functional as F

from benchmarks.eager import ConvTcn
from benchmarks.gpu import made_up
from benchmarks.gpu.bench import CPU, exact_fp32, gradients
from surglake.graphs.windows import WindowBuilder
from surglake.kinds.gcn import GcnSettings
from surglake.kinds.segmenter import SegmenterSettings
from surglake.models.pixels import decode
from surglake.models.runtime import PRECISION_NAMES, fast_dtype, to_device
from surglake.models.segmenters.output import normalise
from surglake.models.temporal.gcn import Gcn
from surglake.models.temporal.gcn_geometric import GeometricGcn
from surglake.models.temporal.graph_network import GraphNetwork
from surglake.models.temporal.lstm import Recurrent
from surglake.models.temporal.tcn import Tcn
from surglake.prefetching import prefetched
from surglake.training.batch_sizing import size_batch
from surglake.training.data.augmentation import augment
from surglake.training.loop import fit
from surglake.training.worker_group import WorkerGroup
from surglake_schemas.settings.base import TrainingSettings
from surglake_schemas.settings.encoder import EncoderSettings

_RATE = 3e-4


@dataclass
class OneBatch:
    """A task whose every step sends the same batch to the device."""

    model: nn.Module
    loss_of: Any
    batch: tuple
    device: torch.device
    dtype: torch.dtype
    steps_per_epoch: int

    def optimizer(self):
        return torch.optim.AdamW(self.model.parameters(), _RATE, weight_decay=0, fused=True)

    def batches(self, random):
        steps = range(self.steps_per_epoch)
        return prefetched([to_device(tensor, self.device) for tensor in self.batch] for _ in steps)

    def loss(self, batch):
        return self.loss_of(self.model, *batch), 1

    def validate(self):
        return torch.zeros(1)

    def scores(self, counts):
        return {}


def _check_gradients(bench, row, model, loss_of, batch):
    """In fp32, since a random network's gradients in half precision say little."""
    found = []
    for device in (bench.device, CPU):
        moved = copy.deepcopy(model).to(device).train()
        for dropout in (module for module in moved.modules() if isinstance(module, nn.Dropout2d)):
            dropout.eval()
        with exact_fp32():
            loss_of(moved, *(tensor.to(device) for tensor in batch)).backward()
        found.append(gradients(moved))
    bench.check_close(f"{row}, gradients", *found, limit=0.03)


def _train(bench, row, model, loss_of, batch, dtype):
    """Seconds for each step, after an epoch of warming up."""
    steps, marks = bench.sized(15, 3), []
    task = OneBatch(copy.deepcopy(model).to(bench.device), loss_of, batch, bench.device, dtype, steps)

    def validate():  # The loop's work between epochs is no part of a step.
        marks.append(bench.now())
        return torch.zeros(1)

    task.validate = validate
    group, settings = WorkerGroup(bench.device), TrainingSettings(epochs=2)
    history = fit(task, settings, group, on_epoch=lambda _: marks.append(bench.now())).history
    first, last = (scores["train_loss"] for scores in history)
    bench.check(
        f"{row} in {PRECISION_NAMES[dtype]}", f"the loss goes from {first:.3f} to {last:.3f}", last < first
    )
    return (marks[2] - marks[1]) / steps


def _train_eagerly(bench, model, loss_of, batch):
    model = copy.deepcopy(model).to(bench.device).train()
    optimizer = torch.optim.Adam(model.parameters(), _RATE)

    def step():
        optimizer.zero_grad()
        loss_of(model, *(tensor.to(bench.device) for tensor in batch)).backward()
        optimizer.step()

    return bench.seconds(step)


def phase_loss(model, pixels, phases):
    return F.cross_entropy(model.phase_head(model(pixels)), phases)


def backbone(bench):
    """Eager training gets frames that are already augmented. surglake augments them on the device."""
    for architecture in (made_up.RESNET, made_up.CONVNEXT):
        (model, size), row = made_up.backbone(bench, architecture), f"backbone training, {architecture}"
        count = bench.sized(EncoderSettings().batch_size, 8)
        pixels, phases = decode(made_up.jpegs(count), (size, size)), torch.arange(count) % 32 % made_up.PHASES
        eager_s = _train_eagerly(bench, model, phase_loss, (pixels.float().contiguous(), phases))
        model.to(memory_format=torch.channels_last)
        _check_gradients(bench, row, model, phase_loss, (pixels[:8], phases[:8]))

        def augmented(model, pixels, phases):
            return phase_loss(model, augment(pixels, EncoderSettings(colour=0.05)), phases)

        ours_s = _train(bench, row, model, augmented, (pixels, phases), fast_dtype(bench.device))
        bench.compare(row, eager_s, ours_s, count, "frames")
        if bench.device.type == "cuda" and architecture == made_up.RESNET:
            _train(bench, row, model, augmented, (pixels, phases), torch.float16)


def mask_loss(model, pixels, masks, *total):
    output = model(normalise(pixels))
    with torch.autocast(pixels.device.type, enabled=False):
        return model.loss(output, masks, *total)


def segmenter(bench):
    """At the batch that `auto_batch` chooses for this card, which must then fit."""
    (model, size), row = made_up.segmenter(bench, "ocrnet"), "segmenter training, ocrnet"
    model.to(memory_format=torch.channels_last)

    def batch(count, size=size):
        return decode(made_up.jpegs(count), size), made_up.masks(count, size)

    _check_gradients(bench, row, model, mask_loss, batch(4, (64, 96)))
    trial, settings = copy.deepcopy(model).to(bench.device).train(), SegmenterSettings(auto_batch=True)

    def trial_loss(count):
        pixels, masks = batch(count)
        return mask_loss(
            trial, pixels.to(bench.device), torch.randint_like(masks, made_up.CLASSES).to(bench.device)
        )

    count = size_batch(settings, WorkerGroup(bench.device), 10**6, trial, trial_loss).frames
    ours_s = _train(
        bench, f"{row}, {count} frames a step", model, mask_loss, batch(count), fast_dtype(bench.device)
    )
    fewer = max(2, count // 4)  # In fp32 the same batch would not fit.
    eager_s = _train_eagerly(bench, model.to(memory_format=torch.contiguous_format), mask_loss, batch(fewer))
    bench.compare(row, eager_s * count / fewer, ours_s, count, "frames")


def tcn(bench):
    length, width = bench.sized((2300, 2048), (100, 32))
    batch = torch.rand(length, width), torch.arange(length) * made_up.PHASES // length

    def loss_of(model, features, phases):
        logits = model(features)
        return F.cross_entropy(logits.flatten(0, 1), phases.repeat(len(logits)))

    _check_gradients(bench, "tcn", Tcn(width, made_up.PHASES, dropout=0), loss_of, batch)
    for cell in ("lstm", "gru"):
        _check_gradients(
            bench, cell, Recurrent(width, made_up.PHASES, cell, 64, 1, dropout=0), loss_of, batch
        )
    ours_s = _train(bench, "tcn", Tcn(width, made_up.PHASES), loss_of, batch, torch.float32)
    bench.compare("tcn training", _train_eagerly(bench, ConvTcn(width), loss_of, batch), ours_s, 1, "videos")


def gcn(bench):
    """The eager side is `GCNConv`, on windows that are built already. surglake builds them in each step."""
    builder, settings = WindowBuilder(made_up.CLASSES), GcnSettings()
    model = GraphNetwork([builder], Gcn(builder.feature_width, made_up.PHASES, settings.widths))
    descriptors = made_up.descriptors(1000)
    ends = torch.randperm(1000)[: bench.sized(settings.batch_size, 4)]
    batch, held = (builder.rows(ends), ends // 10 % made_up.PHASES), descriptors.to(bench.device)

    def loss_of(model, rows, phases):
        windows = builder.build(descriptors if rows.is_cpu else held, rows)
        return F.cross_entropy(model.classify(windows, len(rows)), phases)

    def eager_loss(model, features, edges, window_ids, phases):
        return F.cross_entropy(model(features, edges, window_ids, len(phases)), phases)

    _check_gradients(bench, "gcn", model, loss_of, batch)
    ours_s = _train(bench, "gcn", model, loss_of, batch, fast_dtype(bench.device))
    built = (*builder.build(descriptors, batch[0])[:3], batch[1])
    eager_s = _train_eagerly(bench, GeometricGcn(model.gcn), eager_loss, built)
    bench.compare("gcn training", eager_s, ours_s, len(ends), "windows")

"""Training a temporal network, one whole video per step, on the stored split or by cross-validation."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple, cast

import numpy as np
import torch
from torch import Tensor

from surglake.bundle import Bundle
from surglake.inference.decoder import Penalties, decode
from surglake.inference.inputs import VideoInputs
from surglake.kinds import find_kind
from surglake.lake.operations import whole_operations
from surglake.models.runtime import to_device
from surglake.models.temporal.context import RunningCentre, SignalHistory, SpottedTools
from surglake.models.temporal.gaps import with_times
from surglake.timeline import UNLABELLED, covered_by
from surglake.training.data.retiming import retimed, with_gap
from surglake.training.data.sequences import labelled_sequences
from surglake.training.footage import learn_footage
from surglake.training.losses import class_weights, count_correct, mean_accuracy, phase_loss, smoothing_loss
from surglake.training.order_filter import fit_order_filter
from surglake.training.remaining import Operation, fit_remaining
from surglake.training.starting import initial_network
from surglake.training.worker_group import WorkerGroup
from surglake_schemas.errors import SurglakeError
from surglake_schemas.manifest import Manifest

_DONORS = 2
"""A video borrows phases from those just before it in the epoch, which are still in memory."""
_TOOLS_ALONE_CHANCE = 0.5
_FILTER_SHARES = (0, 0.2, 0.4)
_FEW_VIDEOS = 8
"""Tool histories tell the time, and a few surgeries do not show how long a phase can last."""


class Batch(NamedTuple):
    member: int
    inputs: Tensor
    targets: Tensor


class TemporalTask:
    dtype = torch.float32
    """These networks are too small to gain from half precision."""

    def __init__(
        self,
        manifest: Manifest,
        sources: Sequence[VideoInputs],
        group: WorkerGroup,
        start: Bundle | None = None,
    ) -> None:
        self.manifest, self.group = manifest, group
        self.settings = settings = find_kind(manifest.kind).settings(**manifest.settings)
        self.model = initial_network(manifest, start)
        train, val = (labelled_sequences(sources, manifest, split) for split in ("train", "val"))
        self.videos = [*train, *val]

        members = len(self.model.members)
        keys = (video.source.video.key for video in self.videos)
        held_out = {
            video: manifest.held_out[key] for video, key in enumerate(keys) if key in manifest.held_out
        }
        self.fold_videos = [
            [v for v in range(len(self.videos)) if held_out.get(v) != m] for m in range(members)
        ]
        if not all(self.fold_videos):
            raise SurglakeError("Too few training videos have a label that covers a sampled frame")
        truths = ((video, member, self.videos[video].truth()) for video, member in held_out.items())
        self.tests = [test for test in truths if (test[2] != UNLABELLED).any()]
        truths = ((video, member, self.videos[video].stand_in_truth()) for video, member in held_out.items())
        self.unseen = [test for test in truths if (test[2] != UNLABELLED).any()]

        learnt = sorted({video for fold in self.fold_videos for video in fold})
        centres = [part for part in self.model.context.modules() if isinstance(part, RunningCentre)]
        for centre in () if start else centres:  # Weights go with the statistics that they were learnt under.
            inputs = (self.videos[video].inputs()[:, -centre.out_width :] for video in learnt)
            moments = np.array(
                [(x.mean(axis=0, dtype=np.float64), x.var(axis=0, dtype=np.float64)) for x in inputs]
            )
            means, variances = torch.from_numpy(moments).unbind(dim=1)
            centre.set_statistics(means.mean(0), variances.mean(0) + means.var(0, correction=0))
        self.model.to(group.device)
        self.described = self.model.context.inner if settings.reads_gaps else self.model.context
        has_clock = isinstance(self.described, SignalHistory | SpottedTools)
        self.retime_widely = has_clock and len(learnt) < _FEW_VIDEOS
        targets = [self.videos[video].targets for video in learnt]
        self.weights = class_weights(targets, len(manifest.phases), settings.balance).to(group.device)
        steps = sum(max(len(fold), settings.min_steps) for fold in self.fold_videos)
        self.steps_per_epoch = math.ceil(steps / group.size)

    def optimizer(self) -> torch.optim.Optimizer:
        rate, decay = self.settings.learning_rate, self.settings.weight_decay
        return torch.optim.AdamW(self.model.parameters(), rate, weight_decay=decay, fused=True)

    def batches(self, random: np.random.Generator) -> Iterator[Batch]:
        steps = []
        for member, fold in enumerate(self.fold_videos):
            order = np.resize(random.permutation(fold), max(len(fold), self.settings.min_steps)).tolist()
            steps += [
                (
                    n / len(order),
                    member,
                    [order[(n - back) % len(order)] for back in range(_DONORS + 1)],
                    seed,
                )
                for n, seed in enumerate(random.integers(2**62, size=len(order)))
            ]
        # Members take turns, so that each one sees the whole schedule.
        for _, member, videos, seed in self.group.share(sorted(steps)):
            yield self._batch(member, videos, np.random.default_rng(seed))

    def loss(self, batch: Batch) -> tuple[Tensor, float]:
        settings, targets = self.settings, batch.targets
        logits = self.model.members[batch.member](self._disturbed(batch.inputs))
        loss = phase_loss(logits.flatten(0, 1), targets.repeat(len(logits)), self.weights)
        loss = loss / (len(logits) * self.weights[targets[targets != UNLABELLED]].sum())
        if settings.smoothing:
            loss = loss + settings.smoothing * smoothing_loss(logits)
        return loss, 1

    def validate(self) -> Tensor:
        counts = torch.zeros(len(self.tests), 2, dtype=torch.float64)
        for index in self.group.share(range(len(self.tests))):
            video, member, truth = self.tests[index]
            counts[index] = count_correct(self._logits(video, member), torch.from_numpy(truth))
        return counts

    def scores(self, counts: Tensor) -> dict[str, float]:
        return mean_accuracy(counts)

    def calibrate(self) -> None:
        learn_footage(self.model.judge, self.videos)
        if self.model.filters:
            self._fit_filters()
        if self.settings.calibrate and self.unseen:
            from surglake.training.calibration import calibrate

            truths = [truth for *_, truth in self.unseen]
            calibrate(self.model, self.manifest, truths, lambda n: self._logits(*self.unseen[n][:2]).numpy())
        if self.model.remaining:
            fit_remaining(self.model.remaining.cpu(), list(self._operations()))

    def _fit_filters(self) -> None:
        """Each on its member's videos. Held-out videos choose their share, if there are enough."""
        for order_filter, fold in zip(self.model.filters, self.fold_videos, strict=True):
            videos = ((self._described(video), self.videos[video].targets) for video in fold)
            fit_order_filter(order_filter, videos)

        def accuracy(share: float) -> float:
            self.model.filter_share.fill_(share)
            counts = [
                count_correct(self._logits(v, m), torch.from_numpy(truth)) for v, m, truth in self.unseen
            ]
            return mean_accuracy(torch.stack(counts))["accuracy"]

        has_few = len(self.unseen) < _FEW_VIDEOS
        self.model.filter_share.fill_(_FILTER_SHARES[-1] if has_few else max(_FILTER_SHARES, key=accuracy))

    def _described(self, video: int) -> np.ndarray:
        inputs = torch.from_numpy(self.videos[video].inputs()).to(self.group.device)
        return np.asarray(self.described(inputs).cpu())

    def _operations(self) -> Iterator[Operation]:
        """Each as the member that has not learnt from it shows it, where there is one."""
        model, sources = self.model, [video.source for video in self.videos]
        penalties = Penalties(
            *(part.numpy(force=True)[None] for part in (model.switch_costs, model.return_tolls))
        )
        spans = whole_operations((source.video, source.labels) for source in sources)
        for index, source in enumerate(sources):
            if span := spans.get(key := source.video.key):
                during = covered_by([span], times_s := source.grid()[1])
                logits = self._logits(index, self.manifest.held_out.get(key, 0)) / model.temperature.item()
                shown = decode(logits.numpy()[during], penalties, offline=False)[0]
                yield Operation(shown, times_s[during], span.end_s, source.video.patient or key)

    def _disturbed(self, x: Tensor) -> Tensor:
        """The members' input, with the faults that an unseen surgery will bring."""
        context, dropout = self.model.context, self.settings.input_dropout
        if not dropout or self.settings.input == "tools":
            return cast(Tensor, context(x))
        first, scale = context.out_width - self.described.out_width, 1 / (1 - dropout)
        if isinstance(spotted := self.described, SpottedTools):
            # The spotter has seen these videos. On others it is off by a nat for a frame, and for a patient.
            count, first = spotted.tools.width, context.out_width - spotted.features.out_width
            errors = torch.randn(len(x) + 1, count, device=x.device)
            x = torch.cat([x[:, :count] + errors[0] + errors[1:], x[:, count:]], dim=1)
            scale *= torch.rand(()).item() >= _TOOLS_ALONE_CHANCE
        x = context(x)
        kept = torch.rand_like(x).ge_(dropout).mul_(scale)
        kept[:, :first] = 1
        return x * kept

    def _logits(self, video: int, member: int) -> Tensor:
        inputs = torch.from_numpy(self.videos[video].inputs()).to(self.group.device)
        logits: Tensor = self.model.unbroken(inputs, self.manifest.sampling.fps, member)
        return logits.cpu()

    def _batch(self, member: int, videos: list[int], random: np.random.Generator) -> Batch:
        sequences = [self.videos[video] for video in videos]
        inputs, targets = sequences[0].inputs(), sequences[0].targets
        if self.settings.retime:
            origins, positions = retimed(
                [sequence.targets for sequence in sequences],
                random,
                self.retime_widely,
            )
            new_inputs = np.empty((len(origins), inputs.shape[1]), np.float32)
            new_targets = np.empty(len(origins), np.int64)
            for origin in np.unique(origins):
                rows, sequence = origins == origin, sequences[origin]
                new_inputs[rows], new_targets[rows] = (
                    sequence.inputs()[positions[rows]],
                    sequence.targets[positions[rows]],
                )
            if (new_targets != UNLABELLED).any():
                inputs, targets = new_inputs, new_targets
        if self.settings.reads_gaps:
            kept, times_s = with_gap(targets, self.manifest.sampling.fps, random)
            inputs = with_times(torch.from_numpy(inputs[kept]), torch.from_numpy(times_s)).numpy()
            targets = targets[kept]
        return Batch(
            member, *(to_device(torch.from_numpy(array), self.group.device) for array in (inputs, targets))
        )

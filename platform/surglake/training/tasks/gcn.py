"""Training a GCN on windows that are built as they are needed."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from surglake.bundle import Bundle
from surglake.graphs.windows import WindowBuilder
from surglake.inference.inputs import VideoInputs
from surglake.kinds.gcn import GcnSettings
from surglake.lake import Lake
from surglake.models.runtime import fast_dtype, to_device
from surglake.timeline import UNLABELLED
from surglake.training.data.sequences import labelled_sequences, training_sources
from surglake.training.footage import learn_footage, plan_judge
from surglake.training.losses import count_correct, mean_accuracy, phase_loss
from surglake.training.plan import Plan, Request, draft_manifest, settings_for
from surglake.training.starting import initial_network
from surglake.training.tasks.temporal_plan import plan_folds
from surglake.training.worker_group import WorkerGroup
from surglake_schemas.errors import SurglakeError, UsageError
from surglake_schemas.manifest import Manifest, Role
from surglake_schemas.tables import GROUND_TRUTH, MASKS, SCENE_GRAPHS


def plan(lake: Lake, request: Request) -> Plan:
    settings = settings_for(request)
    named = request.parents.get("segmenter")
    segmenter = None if named == GROUND_TRUTH else lake.models.choose("segmenter", request.dataset, named)
    if segmenter is None and not lake.current(MASKS, request.dataset, GROUND_TRUTH):
        raise UsageError(
            f"{request.dataset!r} has no masks and there is no segmenter: "
            "run `surglake train segmenter` on a dataset that has masks, such as CaDIS"
        )
    source = segmenter.id if segmenter else GROUND_TRUTH
    available = segmenter.manifest.network["embedding_width"] if segmenter else 0
    if settings.embedding and not available:
        raise UsageError(f"Only a mask2former gives embeddings, and {source} is not one")

    parents: dict[Role, Bundle] = {"segmenter": segmenter} if segmenter else {}
    network = {"embedding_width": 0 if settings.embedding is False else available}
    manifest, videos = draft_manifest(lake, request, settings, network, parents, {SCENE_GRAPHS.name: source})
    sources = training_sources(lake, manifest, videos)
    for found in sources:
        graphs, video = len(found.stored[SCENE_GRAPHS.name]), found.video
        if (settings.window > 1 or settings.history) and graphs != video.frame_count:
            raise SurglakeError(
                f"Only {graphs} of the {video.frame_count} samples of {video.video_id} have a mask, and a "
                "window needs them all: train a segmenter, or give the setting `window=1`"
            )
    if settings.folds > 1:
        held_out = plan_folds(lake, request, manifest, videos)
        network |= {"members": max(held_out.values(), default=0) + 1}
        manifest = manifest.model_copy(update={"held_out": held_out, "network": network})
    manifest = plan_judge(manifest, parents)
    return Plan(manifest, settings, partial(GcnTask, manifest, sources))


class Batch(NamedTuple):
    rows: Tensor
    targets: Tensor
    builder: WindowBuilder
    history: Tensor | None
    held_out_by: Tensor
    """For each window, the member that must not learn from it, or -1."""


class GcnTask:
    """Holds one descriptor per training sample. A window is only a row of positions until its step comes.

    The members share each batch. If there are several lengths of window, the batches take turns at them,
    so that choosing among them costs no second training.
    """

    def __init__(
        self,
        manifest: Manifest,
        sources: Sequence[VideoInputs],
        group: WorkerGroup,
        start: Bundle | None = None,
    ) -> None:
        self.manifest, self.group = manifest, group
        self.settings = settings = GcnSettings(**manifest.settings)
        # The residual network is too small to gain from half precision.
        self.dtype = fast_dtype(group.device) if settings.architecture == "paper" else torch.float32
        self.videos = [v for split in ("train", "val") for v in labelled_sequences(sources, manifest, split)]
        self.model = initial_network(manifest, start).to(group.device)
        self.network, members = self.model.members[0], range(len(self.model.members))
        held_out = [(video, manifest.held_out.get(video.source.video.key, -1)) for video in self.videos]
        if not all(any(by != member for _, by in held_out) for member in members):
            raise SurglakeError("Too few training videos have a label that covers a frame with a scene graph")
        self.tests = [(video, by) for video, by in held_out if by >= 0]
        train, left_out_by = zip(*((v, by) for v, by in held_out if len(members) > 1 or by < 0), strict=True)

        self.targets = np.concatenate([sequence.targets for sequence in train])
        lengths = np.array([len(sequence.targets) for sequence in train])
        # Read straight into place: going through the shared cache would hold every video twice.
        self.descriptors = torch.empty(
            len(self.targets), self.network.builder.descriptor_width, device=group.device
        )
        keys = [sequence.source.video.key for sequence in train]
        self.by_video = dict(zip(keys, self.descriptors.split(lengths.tolist()), strict=True))
        for rows, sequence in zip(self.by_video.values(), train, strict=True):
            rows.copy_(torch.from_numpy(sequence.source.load(manifest)))
        histories = map(self.network.history_of, self.by_video.values())
        self.history = torch.cat(list(histories)) if settings.history else None
        self.firsts = np.repeat(lengths.cumsum() - lengths, lengths)
        """For each sample, the row at which its video starts."""
        self.held_out_by = np.repeat(left_out_by, lengths)
        self.labelled = np.flatnonzero(self.targets != UNLABELLED)
        self.windows_per_epoch = max(len(self.labelled), (settings.min_steps - 1) * settings.batch_size + 1)
        self.steps_per_epoch = math.ceil(self.windows_per_epoch / settings.batch_size)

    def optimizer(self) -> torch.optim.Optimizer:
        rate, decay = self.settings.learning_rate, self.settings.weight_decay
        return torch.optim.AdamW(self.model.parameters(), rate, weight_decay=decay, fused=True)

    def batches(self, random: np.random.Generator) -> Iterator[Batch]:
        settings, builders = self.settings, self.network.builders
        ends = np.resize(random.permutation(self.labelled), self.windows_per_epoch)
        paces = settings.pace ** random.uniform(-1, 1, len(ends))
        late = random.random(len(ends)) < settings.late_start
        reaches = ends - self.firsts[ends] + 1 if settings.history else builders[-1].span
        firsts = np.maximum(self.firsts[ends], late * (ends - random.integers(reaches, size=len(ends))))
        for step, start in enumerate(range(0, len(ends), settings.batch_size)):
            if mine := list(self.group.share(range(len(ends))[start : start + settings.batch_size])):
                builder = builders[step % len(builders)]
                where = [self._tensor(values[mine]) for values in (ends, firsts, paces)]
                targets, held_out_by = (self._tensor(v[ends[mine]]) for v in (self.targets, self.held_out_by))
                yield Batch(builder.rows(*where), targets, builder, self._history(*where), held_out_by)

    def loss(self, batch: Batch) -> tuple[Tensor, float]:
        windows, count = batch.builder.build(self.descriptors, batch.rows, batch.history), len(batch.targets)
        logits = torch.cat([member.classify(windows, count) for member in self.model.members])
        members = torch.arange(len(self.model.members), device=logits.device)
        targets = torch.where(batch.held_out_by == members[:, None], UNLABELLED, batch.targets).flatten()
        smoothing = self.settings.label_smoothing
        loss = F.cross_entropy(
            logits, targets, ignore_index=UNLABELLED, reduction="sum", label_smoothing=smoothing
        )
        return loss / len(targets), count

    def validate(self) -> Tensor:
        """(videos, 3, windows): correct samples, labelled samples, and the summed loss."""
        counts = torch.zeros(len(self.tests), 3, len(self.network.builders), dtype=torch.float64)
        for index in self.group.share(range(len(self.tests))):
            truth = torch.from_numpy(self._truths[index])
            for choice, builder in enumerate(self.network.builders):
                logits = self._logits(index, builder)
                counts[index, :2, choice] = count_correct(logits, truth)
                counts[index, 2, choice] = phase_loss(logits, truth, torch.ones(logits.shape[1]))
        return counts

    def scores(self, counts: Tensor) -> dict[str, float]:
        """Also chooses the window to keep with this epoch's weights: by loss, which is less noisy."""
        losses = (counts[:, 2] / counts[:, 1].clamp(min=1)).sum(dim=0)
        if len(losses) > 1 and losses.any():
            for member in self.model.members:
                member.choice.fill_(losses.argmin().item())
        return mean_accuracy(counts[..., losses.argmin()])

    def calibrate(self) -> None:
        learn_footage(self.model.judge, self.videos)
        truths = [video.stand_in_truth() for video, _ in self.tests]
        known = [index for index, truth in enumerate(truths) if (truth != UNLABELLED).any()]
        if self.settings.calibrate and known:
            from surglake.training.calibration import calibrate

            truths = [truths[index] for index in known]
            calibrate(self.model, self.manifest, truths, lambda n: self._logits(known[n]).numpy())

    @cached_property
    def _truths(self) -> list[np.ndarray]:
        return [video.truth() for video, _ in self.tests]

    def _history(self, ends: Tensor, firsts: Tensor, paces: Tensor) -> Tensor | None:
        """As if each video had begun at its row of `firsts`, and gone at its pace."""
        if self.history is None:
            return None
        history = self.history[ends]
        history[:, 0] += self.network.builder.presence(self.descriptors[firsts]) - self.history[firsts, 0]
        return history / paces[:, None, None].float()

    def _logits(self, test: int, builder: WindowBuilder | None = None) -> Tensor:
        """From the member that has not learnt from this video."""
        video, member = self.tests[test]
        key = video.source.video.key
        descriptors = self.by_video[key] if key in self.by_video else self._tensor(video.inputs())
        batches = self.network.windows_of(descriptors, builder=builder)
        return torch.cat([self.model.members[member].classify(*batch) for batch in batches]).cpu()

    def _tensor(self, values: np.ndarray) -> Tensor:
        return to_device(torch.from_numpy(values), self.group.device)

"""Training a GCN on windows that are built as they are needed."""

import math
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from surglake.bundle import Bundle
from surglake.inference.inputs import VideoInputs
from surglake.kinds.gcn import GcnSettings
from surglake.lake import Lake
from surglake.models.runtime import fast_dtype, to_device
from surglake.timeline import UNLABELLED
from surglake.training.data.sequences import labelled_sequences, training_sources
from surglake.training.footage import learn_footage, plan_judge
from surglake.training.losses import count_correct, mean_accuracy
from surglake.training.plan import Plan, Request, draft_manifest, settings_for
from surglake.training.starting import initial_network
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
        if settings.window > 1 and graphs != video.frame_count:
            raise SurglakeError(
                f"Only {graphs} of the {video.frame_count} samples of {video.video_id} have a mask, and a "
                "window needs them all: train a segmenter, or give the setting `window=1`"
            )
    manifest = plan_judge(manifest, parents)
    return Plan(manifest, settings, partial(GcnTask, manifest, sources))


class GcnTask:
    """Holds one descriptor per training sample. A window is only a row of positions until its step comes."""

    def __init__(
        self,
        manifest: Manifest,
        sources: Sequence[VideoInputs],
        group: WorkerGroup,
        start: Bundle | None = None,
    ) -> None:
        self.settings, self.group, self.dtype = (
            GcnSettings(**manifest.settings),
            group,
            fast_dtype(group.device),
        )
        train, self.val = (labelled_sequences(sources, manifest, split) for split in ("train", "val"))
        if not train:
            raise SurglakeError("No label in the train split covers a frame that has a scene graph")
        self.videos = [*train, *self.val]
        self.manifest, self.model = manifest, initial_network(manifest, start).to(group.device)
        [self.network] = self.model.members
        self.targets = np.concatenate([sequence.targets for sequence in train])
        lengths = np.array([len(sequence.targets) for sequence in train])
        # Read straight into place: going through the shared cache would hold every video twice.
        self.descriptors = torch.empty(
            len(self.targets), self.network.builder.descriptor_width, device=group.device
        )
        for rows, sequence in zip(self.descriptors.split(lengths.tolist()), train, strict=True):
            rows.copy_(torch.from_numpy(sequence.source.load(manifest)))
        self.firsts = np.repeat(lengths.cumsum() - lengths, lengths)
        """For each sample, the row at which its video starts."""
        self.labelled = np.flatnonzero(self.targets != UNLABELLED)
        self.steps_per_epoch = math.ceil(len(self.labelled) / self.settings.batch_size)

    def optimizer(self) -> torch.optim.Optimizer:
        rate, decay = self.settings.learning_rate, self.settings.weight_decay
        return torch.optim.AdamW(self.model.parameters(), rate, weight_decay=decay, fused=True)

    def batches(self, random: np.random.Generator) -> Iterator[tuple[Tensor, Tensor]]:
        settings, builder = self.settings, self.network.builder
        ends = random.permutation(self.labelled)
        paces = settings.pace ** random.uniform(-1, 1, len(ends))
        late = random.random(len(ends)) < settings.late_start
        firsts = np.maximum(self.firsts[ends], late * (ends - random.integers(builder.span, size=len(ends))))
        for start in range(0, len(ends), settings.batch_size):
            if mine := list(self.group.share(range(len(ends))[start : start + settings.batch_size])):
                rows = builder.rows(*(self._tensor(values[mine]) for values in (ends, firsts, paces)))
                yield rows, self._tensor(self.targets[ends[mine]])

    def loss(self, batch: tuple[Tensor, Tensor]) -> tuple[Tensor, float]:
        rows, targets = batch
        return F.cross_entropy(self.network.classify(self.descriptors, rows), targets), len(targets)

    def validate(self) -> Tensor:
        counts = torch.zeros(len(self.val), 2, dtype=torch.float64)
        for index in self.group.share(range(len(self.val))):
            counts[index] = count_correct(self._logits(index), torch.from_numpy(self.val[index].truth()))
        return counts

    def scores(self, counts: Tensor) -> dict[str, float]:
        return mean_accuracy(counts)

    def calibrate(self) -> None:
        learn_footage(self.model.judge, self.videos)
        if self.settings.calibrate and self.val:
            from surglake.training.calibration import calibrate

            truths = [video.targets for video in self.val]
            calibrate(self.model, self.manifest, truths, lambda index: self._logits(index).numpy())

    def _logits(self, val_index: int) -> Tensor:
        logits: Tensor = self.network(self._tensor(self.val[val_index].inputs()))[-1]
        return logits.cpu()

    def _tensor(self, values: np.ndarray) -> Tensor:
        return to_device(torch.from_numpy(values), self.group.device)

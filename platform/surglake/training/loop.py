"""The one training loop. A task says what to learn; the loop knows epochs, workers and checkpoints."""

import math
from collections.abc import Callable, Iterable
from itertools import chain, repeat
from typing import Any, Protocol, runtime_checkable

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from surglake.models.runtime import autocast
from surglake.storage import Location
from surglake.training.batch_sizing import BatchSizing
from surglake.training.checkpoint import Progress, load_checkpoint, save_checkpoint
from surglake.training.data_parallel import distributed
from surglake.training.worker_group import WorkerGroup
from surglake_schemas.errors import SurglakeError
from surglake_schemas.settings.base import TrainingSettings

_WARM_UP = 0.05


class Task(Protocol):
    """Built on each worker for its `WorkerGroup`, with `model` on `group.device`."""

    @property
    def model(self) -> nn.Module: ...

    @property
    def dtype(self) -> torch.dtype:
        """`loss` and `validate` run under autocast to this."""

    @property
    def steps_per_epoch(self) -> int:
        """The same on every worker. It paces the schedule and the progress bar, so an estimate will do."""

    def optimizer(self) -> Optimizer: ...

    def batches(self, random: np.random.Generator) -> Iterable[Any]:
        """This worker's share of an epoch. `random` starts alike on every worker: shuffle, then share."""

    def loss(self, batch: Any) -> tuple[Tensor, float]:
        """The batch's mean loss, and its weight (above 0) against the batches of other workers."""

    def validate(self) -> Tensor:
        """Counts over this worker's share of the validation data, to be summed with the others'."""

    def scores(self, counts: Tensor) -> dict[str, float]:
        """The highest of the first score picks the epoch to keep. Empty if there is no validation data."""


@runtime_checkable
class Calibrating(Protocol):
    def calibrate(self) -> None:
        """Fit what follows the network, once its weights are final."""


@runtime_checkable
class ImageTask(Protocol):
    """It trains a large network on frames. Each of its workers has a part of every batch."""

    sizing: BatchSizing


def fit(
    task: Task,
    settings: TrainingSettings,
    group: WorkerGroup,
    checkpoint: Location | None = None,
    on_step: Callable[[float, list[dict[str, float]]], None] = lambda epochs, history: None,
    on_epoch: Callable[[Progress], None] = lambda progress: None,
) -> Progress:
    """Train, and leave `task.model` at its best epoch (its last, without validation data)."""
    model, optimizer = task.model, task.optimizer()
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    rates = [each["lr"] for each in optimizer.param_groups]
    scaler = torch.amp.GradScaler(group.device.type, enabled=task.dtype == torch.float16)
    progress = load_checkpoint(checkpoint, model, optimizer) if checkpoint else Progress()
    group.follow_leader(model)
    uses_ddp = group.size > 1 and isinstance(task, ImageTask)
    loss_of = distributed(model, task.loss, group) if uses_ddp else task.loss

    for epoch in range(len(progress.history), settings.epochs):
        if settings.patience is not None and epoch - progress.best_epoch >= settings.patience:
            break
        # Seeding each epoch afresh makes a resumed run repeat an unbroken one.
        torch.manual_seed(int(np.random.default_rng([settings.seed, epoch, group.rank]).integers(2**62)))
        model.train()
        batches = task.batches(np.random.default_rng([settings.seed, epoch]))
        totals = torch.zeros(2, device=group.device)
        for step, batch in enumerate(chain(batches, repeat(None))):
            optimizer.zero_grad()
            weight = 0.0
            if batch is not None:
                with autocast(group.device, task.dtype):
                    loss, weight = loss_of(batch)
                scaler.scale(loss).backward()
                totals[0] += loss.detach() * weight
                totals[1] += weight
            else:
                scaler.scale(totals)  # Sets the scale up on a worker that has no batch at all.
            if not (weight if uses_ddp else group.average_gradients(parameters, weight)):
                break
            epochs_done = epoch + min((step + 0.5) / task.steps_per_epoch, 1)
            for parameter_group, rate in zip(optimizer.param_groups, rates, strict=True):
                parameter_group["lr"] = rate * _rate_factor(settings, epochs_done)
            if settings.max_gradient_norm:
                scaler.unscale_(optimizer)
                nn.utils.clip_grad_norm_(parameters, settings.max_gradient_norm, foreach=True)
            scaler.step(optimizer)
            scaler.update()
            on_step(epochs_done, progress.history)

        totals = group.sum(totals)
        if not math.isfinite(train_loss := (totals[0] / totals[1]).item()):
            raise SurglakeError(f"The loss is {train_loss} in epoch {epoch + 1}: lower `learning_rate`")
        group.follow_leader(model.eval())
        with torch.no_grad(), autocast(group.device, task.dtype):
            counts = task.validate()
        scores = task.scores(group.sum(counts).cpu())
        progress.history.append({"train_loss": train_loss, **scores})
        deciding = next(iter(scores), None)
        if (
            not (deciding and epoch)
            or scores[deciding] >= progress.history[progress.best_epoch - 1][deciding]
        ):
            progress.best_epoch = epoch + 1
            progress.best_weights = {
                name: value.to("cpu", copy=True) for name, value in model.state_dict().items()
            }
        if checkpoint is not None and group.rank == 0:
            save_checkpoint(checkpoint, progress, model, optimizer)
        on_epoch(progress)

    model.load_state_dict(progress.best_weights)
    if isinstance(task, Calibrating) and group.rank == 0:
        model.eval()
        with torch.no_grad():
            task.calibrate()
    return progress


def _rate_factor(settings: TrainingSettings, epochs_done: float) -> float:
    if settings.schedule == "constant":
        return 1.0
    done = epochs_done / settings.epochs
    return min(done / _WARM_UP, (1 + math.cos(math.pi * done)) / 2)

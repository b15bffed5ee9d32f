"""A run: a plan, trained by its workers and then registered. They talk through a folder in the lake."""

import json
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from surglake.bundle import Bundle, write_bundle
from surglake.devices import CPU, choose_device
from surglake.lake import Lake
from surglake.lake.layout import CURVES, RUNS
from surglake.lake.unfinished_runs import PLAN
from surglake.storage import Location
from surglake.training.curves import split_and_metric, write_curves
from surglake.training.mending import stand_in
from surglake.training.plan import Plan, pretrained_digest
from surglake_schemas.errors import DamagedModel, ErasedError, SurglakeError
from surglake_schemas.manifest import TRAINING
from surglake_schemas.tables import METRICS

if TYPE_CHECKING:
    from surglake.training.checkpoint import Progress

History = list[dict[str, float]]
_REPORT_EVERY_S = 2.0


class _Paused(Exception):
    pass


def val_score(scores: dict[str, float]) -> float | None:
    """The one of an epoch's scores that decides which epoch is kept."""
    return next((value for name, value in scores.items() if name != "train_loss"), None)


@dataclass(frozen=True)
class Run:
    plan: Plan
    folder: Location
    curves: Location
    """For TensorBoard. Unlike `folder`, it outlives the run."""

    @classmethod
    def of(cls, lake: Lake, plan: Plan, label: str | None = None) -> "Run":
        """Named after the plan, so that the same request finds its own checkpoint and no other."""
        label = label or f"{plan.manifest.name}/{plan.manifest.fingerprint}"
        return cls(plan, cls.folder_of(lake, label), lake.root / CURVES / label)

    @staticmethod
    def folder_of(lake: Lake, label: str) -> Location:
        return lake.root / RUNS / label.replace("/", "-")

    @property
    def checkpoint(self) -> Location:
        return self.folder / "checkpoint.safetensors"

    @property
    def is_trained(self) -> bool:
        try:
            Bundle.open_part(self.folder).read_weights()
        except DamagedModel:
            return False
        return True

    def work(
        self,
        rank: int = 0,
        size: int = 1,
        device: str | None = None,
        until_epoch: int | None = None,
        publish: Callable[[History], None] | None = None,
    ) -> None:
        """One worker's part. The first leaves the trained model in the folder, unless it is paused.

        All workers call `publish` together: after the last epoch, and after others that are not very short.
        """
        import torch

        from surglake.models.runtime import PRECISION_NAMES, dump_tensors
        from surglake.training.loop import ImageTask, fit
        from surglake.training.worker_group import WorkerGroup

        group = WorkerGroup(torch.device(device or choose_device()), rank, size)
        settings, reported_at, drawn = self.plan.settings, time.monotonic(), len(self.progress()[1])
        if rank == 0:
            (self.folder / PLAN).write_bytes(self.plan.manifest.model_dump_json().encode())

        def report(epochs_done: float, history: History, always: bool = False) -> None:
            nonlocal reported_at, drawn
            if rank == 0 and (always or time.monotonic() - reported_at > _REPORT_EVERY_S):
                if len(history) > drawn:
                    write_curves(self.curves, history, drawn)
                (self.folder / "progress.json").write_bytes(json.dumps([epochs_done, history]).encode())
                reported_at, drawn = time.monotonic(), len(history)

        published_at, published = time.monotonic(), drawn

        def publish_if_due(history: History, always: bool) -> None:
            nonlocal published_at, published
            is_due = always or time.monotonic() - published_at > _REPORT_EVERY_S
            if publish and group.gather(is_due and len(history) > published)[0]:
                publish(history)
                published_at, published = time.monotonic(), len(history)

        def end_epoch(progress: "Progress") -> None:
            is_pausing = until_epoch is not None and len(progress.history) >= until_epoch
            publish_if_due(progress.history, always=is_pausing)
            if is_pausing:
                report(len(progress.history), progress.history, always=True)
                raise _Paused

        expected = self.plan.manifest.pretrained_sha256
        if expected and pretrained_digest(self.plan.manifest.kind, settings) != expected:
            raise SurglakeError(
                "The folder in `weights` holds another file here than where the command began"
            )
        torch.manual_seed(settings.seed)
        task = self.plan.make_task(group)
        outcome: dict[str, Any] = {}
        if settings.epochs:
            try:
                progress = fit(task, settings, group, self.checkpoint, report, end_epoch)
            except _Paused:
                return
            report(len(progress.history), progress.history, always=True)
            publish_if_due(progress.history, always=True)
            outcome = {
                "precision": PRECISION_NAMES[task.dtype],
                "best_epoch": progress.best_epoch,
                "val_score": val_score(progress.history[progress.best_epoch - 1]),
            }
            if isinstance(task, ImageTask) and getattr(settings, "auto_batch", False):
                outcome["batch_size"] = task.sizing.frames
        if rank == 0:
            manifest = self.plan.manifest.model_copy(update=outcome)
            write_bundle(self.folder, manifest, dump_tensors(task.model.state_dict()))

    def progress(self) -> tuple[float, History]:
        """Epochs done, with the fraction of the current one, and the scores of each whole epoch."""
        try:
            epochs_done, history = json.loads((self.folder / "progress.json").read_bytes())
        except (FileNotFoundError, ValueError):  # The checkpoint has the same, and the next report mends it.
            return 0.0, []
        return epochs_done, history

    def finish(self, lake: Lake, execute: Callable[["Run"], None]) -> Bundle:
        """Do what is left of training, registering and clearing up."""
        bundle = lake.models.up_to_date(self.plan.manifest)
        for parent in self.plan.manifest.parents.values():
            lake.models.get(parent).check()
        if bundle is None:
            if not self.plan.settings.epochs:
                self.work(device=CPU)  # It only copies weights, which is worth no worker and no GPU.
            elif not self.is_trained:
                execute(self)
            if lake.erased().ids & self.plan.manifest.seen:
                self.folder.delete_folder()
                raise ErasedError("A video was erased while this model was learning from it: train it again")
            trained = Bundle.open_part(self.folder)
            bundle = lake.models.register(trained.manifest, trained.read_weights())
        stand_in(lake, bundle)
        about = {"dataset": bundle.manifest.dataset, "model": bundle.id, "protocol": TRAINING}
        curve = [
            {**about, "epoch": epoch, "split": split, "metric": metric, "value": value}
            for epoch, scores in enumerate(self.progress()[1], 1)
            for name, value in scores.items()
            for split, metric in [split_and_metric(name)]
        ]
        lake.rows.replace(METRICS, curve)
        self.folder.delete_folder()
        return bundle


def train(
    lake: Lake, plan: Plan, execute: Callable[[Run], None] = Run.work, any_name: bool = False
) -> Bundle:
    """Train in this process, or wherever `execute` does. A model that is up to date is returned as it is.

    With `any_name`, a new name makes do with another model that has the same settings and data.
    """
    newest = {name: bundle.manifest for name, bundle in lake.models.residents().items()}
    twins = [other for other in newest.values() if other.has_recipe_of(plan.manifest)]
    if any_name and twins and plan.manifest.name not in newest:
        logging.getLogger("surglake").info("Using %s, which has the same settings and data", twins[0].id)
        plan = replace(plan, manifest=plan.manifest.model_copy(update={"name": twins[0].name}))
    return Run.of(lake, plan).finish(lake, execute)

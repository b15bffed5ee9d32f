"""A run: a plan, trained by its workers and then registered. They talk through a folder in the lake."""

import json
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from surglake.bundle import Bundle, write_bundle
from surglake.lake import Lake
from surglake.storage import Location
from surglake.training.plan import Plan
from surglake_schemas.manifest import TRAINING
from surglake_schemas.records import fingerprint
from surglake_schemas.tables import METRICS

_REPORT_EVERY_S = 2.0


@dataclass(frozen=True)
class Run:
    plan: Plan
    folder: Location
    """Named after the plan, so that the same request finds its own checkpoint and no other."""

    @classmethod
    def of(cls, lake: Lake, plan: Plan) -> "Run":
        return cls(plan, lake.root / "runs" / fingerprint(plan.manifest.name, plan.manifest.fingerprint))

    def work(self, rank: int = 0, size: int = 1, device: str | None = None, **hooks: Any) -> None:
        """One worker's part. `hooks` go to the loop. The first worker leaves the trained model in the folder."""
        import torch

        from surglake.models.runtime import PRECISION_NAMES, best_device, dump_tensors
        from surglake.training.loop import fit
        from surglake.training.team import Team

        team = Team(torch.device(device) if device else best_device(), rank, size)
        settings, reported_at = self.plan.settings, 0.0

        def report(epochs_done: float, history: list[dict[str, float]], always: bool = False) -> None:
            nonlocal reported_at
            if rank == 0 and (always or time.monotonic() - reported_at > _REPORT_EVERY_S):
                (self.folder / "progress.json").write_bytes(json.dumps([epochs_done, history]).encode())
                reported_at = time.monotonic()

        torch.manual_seed(settings.seed)
        task = self.plan.make_task(team)
        outcome: dict[str, Any] = {}
        if settings.epochs:
            progress = fit(task, settings, team, self.folder / "checkpoint.safetensors", report, **hooks)
            report(len(progress.history), progress.history, always=True)
            _, *val_scores = progress.history[progress.best_epoch - 1].values()
            outcome = {
                "precision": PRECISION_NAMES[task.dtype],
                "best_epoch": progress.best_epoch,
                "val_score": val_scores[0] if val_scores else None,
            }
        if rank == 0:
            manifest = self.plan.manifest.model_copy(update=outcome)
            write_bundle(self.folder, manifest, dump_tensors(task.model.state_dict()))

    def progress(self) -> tuple[float, list[dict[str, float]]]:
        """Epochs done, with the fraction of the current one, and the scores of each whole epoch."""
        file = self.folder / "progress.json"
        epochs_done, history = json.loads(file.read_bytes()) if file.exists() else (0.0, [])
        return epochs_done, history

    def register(self, lake: Lake) -> Bundle:
        trained = Bundle.open_part(self.folder)
        bundle = lake.models.register(trained.manifest, trained.read_weights())
        curve = [
            {
                "dataset": bundle.manifest.dataset,
                "model": bundle.id,
                "protocol": TRAINING,
                "epoch": epoch,
                "split": "train" if name == "train_loss" else "val",
                "metric": name.removeprefix("train_"),
                "value": value,
            }
            for epoch, scores in enumerate(self.progress()[1], 1)
            for name, value in scores.items()
        ]
        lake.rows.replace(METRICS, curve)
        self.folder.delete_folder()
        return bundle


def train(lake: Lake, plan: Plan, execute: Callable[[Run], None] = Run.work) -> Bundle:
    """Train in this process, or wherever `execute` does. A model that is up to date is returned as it is."""
    newest = lake.models.newest().get(plan.manifest.name)
    if newest is not None and newest.manifest.fingerprint == plan.manifest.fingerprint:
        return newest
    run = Run.of(lake, plan)
    (execute if plan.settings.epochs else Run.work)(run)
    return run.register(lake)

"""How a dataset's held-out score has grown with its labels."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

import pyarrow.compute as pc

from surglake.evaluation.tools import MEAN_AP
from surglake.lake import Lake
from surglake_schemas.tables import METRICS


@dataclass(frozen=True)
class Round:
    model: str
    created_at: datetime
    tags: int
    """Tagged frames that its spotter learnt from."""
    labelled_videos: int
    accuracy: float
    tool_map: float | None
    scored_on: Literal["test", "cross-validation", "val"]
    """Only a test video is new to the spotter too, so the other two flatter a model that has one."""


def learning_curve(lake: Lake, dataset: str) -> list[Round]:
    """For each phase model that learnt from the dataset and has a score, the oldest first."""
    rows = lake.rows.read(METRICS, dataset=dataset, split="test", protocol="strict")
    summaries = rows.filter(pc.field("video_id").is_null() & pc.field("epoch").is_null()).to_pylist()
    scores = {(row["model"], row["metric"]): row["value"] for row in summaries}
    rounds = []
    for model in lake.models.all():
        manifest, backbone = model.manifest, model.parents.get("backbone")
        tested = scores.get((model.id, "accuracy"))
        accuracy = manifest.val_score if tested is None else tested
        if manifest.is_phase_model and dataset in manifest.datasets and accuracy is not None:
            has_folds = manifest.network.get("members", 1) > 1
            rounds.append(
                Round(
                    model.id,
                    manifest.created_at,
                    backbone.manifest.tag_count if backbone else 0,
                    len(manifest.trained_on),
                    accuracy,
                    scores.get((model.id, MEAN_AP)),
                    "test" if tested is not None else "cross-validation" if has_folds else "val",
                )
            )
    return rounds

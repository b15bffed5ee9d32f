"""The papers' ablation tables on Ray."""

from functools import partial

from surglake.bundle import Bundle
from surglake.lake import Lake
from surglake.training.plan import Request
from surglake.tuning.ablation import Ablation, RowResult
from surglake_jobs.cluster import check_reachable
from surglake_jobs.extract import extract
from surglake_jobs.mapping import ray_map
from surglake_jobs.train import train
from surglake_schemas.errors import SurglakeError


def ablate(lake: Lake, ablation: Ablation, workers: int = 1) -> list[RowResult]:
    """Backbones and segmenters get `workers`. Rows are small: they train side by side, without Ray Train."""
    check_reachable(lake)

    def prepare(part: Request | Bundle) -> Bundle:
        model = train(lake, part, workers) if isinstance(part, Request) else part
        is_backbone = model.manifest.role == "backbone"
        for report in extract(lake, "features" if is_backbone else "graphs", ablation.dataset, model):
            for video_id, cause in report.failed.items():
                raise SurglakeError(f"{model.id} failed on {video_id}: {cause}")
        return model

    rows_on_ray = partial(ray_map, label="Training the rows", use_gpu=True)
    return ablation.run(lake, prepare, rows_on_ray)

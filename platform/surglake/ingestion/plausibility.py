"""Faults that show only when a source's videos are seen side by side."""

from collections import Counter
from collections.abc import Mapping

from surglake.ingestion.examination import Plan
from surglake.ingestion.tasks import FeatureTask
from surglake.lake import Lake
from surglake_schemas.tables import FEATURES, IMPORTED


def check_together(lake: Lake, dataset: str, plans: Mapping[str, Plan]) -> None:
    """Fail the plans that do not fit the others."""
    tasks = {v: task for v, plan in plans.items() for task in plan.tasks if isinstance(task, FeatureTask)}
    widths = Counter(task.shape[1] for task in tasks.values())
    others = [s for v, s in lake.samples.index(FEATURES, dataset, IMPORTED).items() if v not in tasks]
    if tasks and others:
        widths = Counter([len(next(others[0].batches(["vector"], 1))["vector"][0])])
    for video_id, task in tasks.items():
        width, count = widths.most_common(1)[0]
        # Arrays saved as (width, time) agree in their first axis only.
        if task.shape[1] != width or (count == 1 and len(widths) > 1):
            plans[video_id].fail(
                f"{task.source.name} has the shape {task.shape}, unlike the others: "
                "every array must be (time, width), with one width"
            )

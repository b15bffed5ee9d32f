"""Scores in the `metrics` table, and whether they still describe the lake."""

from functools import cache, partial

import pyarrow.compute as pc

from surglake.evaluation.segmentation import MaskScores
from surglake.evaluation.tools import MEAN_AP
from surglake.lake import Lake
from surglake.lake.freshness import lasting_labels
from surglake.scoring.coverage import videos_of
from surglake.scoring.result import Result, ScoredModel
from surglake_schemas.records import Labels, fingerprint
from surglake_schemas.tables import GROUND_TRUTH, MASKS, METRICS

_TOOL_AP = "tool_ap:"
"""Before a tool's name, as a `metric`."""


def _is_of_tools(metric: str) -> bool:
    return metric == MEAN_AP or metric.startswith(_TOOL_AP)


def _truth_fingerprint(lake: Lake, dataset: str, split: str, protocol: str, of_tools: bool) -> str:
    """Of a split's labelled videos: their pixels and their truth."""
    if protocol == MaskScores.protocol:
        truths = {v: masks.fingerprint for v, masks in lake.current(MASKS, dataset, GROUND_TRUTH).items()}
    else:
        truths = {
            v: (found if of_tools else Labels(found.phases)).fingerprint
            for v, found in lasting_labels(lake, dataset).items()
            if found.phases
        }
    videos = videos_of(lake, dataset, split)
    return fingerprint(
        [(v.video_id, v.fingerprint, truths[v.video_id]) for v in videos if v.video_id in truths]
    )


def store_scores(lake: Lake, result: Result) -> None:
    """Rows of `metrics` for each model version: a set for each video, and a summary with no `video_id`."""
    made_from = cache(partial(_truth_fingerprint, lake, result.dataset, str(result.split), result.protocol))
    rows = [
        {
            "dataset": result.dataset,
            "video_id": video_id,
            "model": run.name,
            "split": result.split,
            "protocol": result.protocol,
            "metric": metric,
            "value": value,
            "fingerprint": made_from(_is_of_tools(metric)),
            "warning": warning,
        }
        for run in {run.name: run for run in result.runs}.values()
        for video_id, scores, warning in [
            (None, run.summary | _per_tool(run), _summary_warning(result, run)),
            *((video, run.of_video(video), run.warning_for(video)) for video in run.scores.per_video),
        ]
        for metric, value in scores.items()
        if value is not None
    ]
    lake.rows.replace(METRICS, rows)


def _per_tool(run: ScoredModel) -> dict[str, float | None]:
    return {_TOOL_AP + tool: value for tool, value in run.tools.per_tool.items()} if run.tools else {}


def _summary_warning(result: Result, run: ScoredModel) -> str | None:
    """It counts videos and names none, since an id may be a patient's name and this row outlives it."""
    warnings = run.warnings(lambda videos: f"{len(videos)} of the {len(result.videos)} videos")
    if result.unscored:
        warnings.append(f"Videos that could not be scored: {len(result.unscored)}.")
    return " ".join(warnings) or None


def stale_scores(lake: Lake, dataset: str) -> list[tuple[str, str, str]]:
    """The model, split and protocol of each evaluation whose videos or labels have changed since."""
    rows = lake.rows.read(METRICS, dataset=dataset)
    summaries = rows.filter(pc.and_(rows["epoch"].is_null(), rows["video_id"].is_null())).to_pylist()
    current = cache(partial(_truth_fingerprint, lake, dataset))
    stale = (
        row
        for row in summaries
        if row["fingerprint"] != current(row["split"], row["protocol"], _is_of_tools(row["metric"]))
    )
    return sorted({(row["model"], row["split"], row["protocol"]) for row in stale})

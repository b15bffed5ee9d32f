"""An evaluation's figures, with what a reader needs beside them: notes, the metrics' names and colours."""

from typing import Any

from surglake.reporting.metric_names import METRICS
from surglake.reporting.palette import legend
from surglake.scoring.result import Result

_FEW_VIDEOS = 10


def describe(result: Result) -> dict[str, Any]:
    """As JSON, which the command line, the exports, the report and the review page all take."""
    summaries = [model["summary"] for model in result.figures["models"]]
    metrics = [metric for metric in METRICS if any(row.get(metric.name) is not None for row in summaries)]
    return {
        **result.figures,
        "notes": _notes(result),
        "phases": legend(result.names),
        "metrics": [metric._asdict() for metric in metrics],
    }


def _notes(result: Result) -> list[str]:
    notes = ["In per cent, unless a unit is given."]
    ranges = "Ranges are 95% bootstrap intervals over videos"
    if len(result.videos) == 1:
        notes.append("One video gives no interval.")
    elif len(result.videos) < _FEW_VIDEOS:
        notes.append(f"{ranges}; with so few videos they are too narrow.")
    else:
        notes.append(f"{ranges}.")
    if len(result.runs) > len(result.recipes):
        notes.append("± is the standard deviation over seeds.")
    if result.figures["offline"]:
        notes.append("An offline model looks at later frames.")
    return notes

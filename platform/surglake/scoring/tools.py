"""A model's `tools` in the `predictions` table, against the dataset's tool labels."""

from collections.abc import Mapping

from surglake.bundle import Bundle
from surglake.evaluation.tools import ToolScores, score_tools
from surglake.lake import Lake
from surglake.lake.log_files import in_parallel
from surglake.lake.names import match_names
from surglake.lake.predictions import read_scores
from surglake.lake.samples import Stored
from surglake.scoring.answers import Answers
from surglake.scoring.leaks import find_leaks
from surglake.timeline import tool_presence


def score_spotter(
    lake: Lake, model: Bundle, dataset: str, stored: Mapping[str, Stored], answers: Mapping[str, Answers]
) -> tuple[ToolScores | None, list[str]]:
    """On the videos of `answers` that have tool labels, with warnings. Those name no video."""
    if not model.spotted_tools:
        return None, []
    labels, ours = lake.labels.read(dataset), lake.dataset(dataset).tools
    videos = [video for video in answers if labels[video].knows_tools]
    spelt = match_names(model.spotted_tools, ours)
    columns = [index for index, tool in enumerate(model.spotted_tools) if spelt[tool] in ours]
    if not (videos and columns):
        return None, []
    said = dict(zip(videos, in_parallel(lambda v: read_scores(stored[v], "tools"), videos), strict=True))
    scores = {video: output.values[:, columns] for video, output in said.items() if output is not None}
    if lacking := len(videos) - len(scores):
        return None, [
            f"{model.id} has no tool score: its predictions for {lacking} of the videos were stored without "
            "tools. Predict the dataset again, which adds them."
        ]
    tools = [spelt[model.spotted_tools[column]] for column in columns]
    presence = {video: tool_presence(labels[video], answers[video].times_s, tools) for video in videos}
    spotter, warnings = model.parents["backbone"], []
    if seen := find_leaks(lake, spotter, dataset, videos):
        warnings.append(
            f"The tool spotter {spotter.id} learnt from {len(seen)} of the {len(videos)} videos that its "
            "tools are scored on, or from their patients, so its average precision is too high."
        )
    if unknown := [tool for tool in ours if tool not in tools]:
        warnings.append(f"{model.id} does not spot {', '.join(unknown)}, which its tool mAP leaves out.")
    return score_tools(presence, scores, tools), warnings

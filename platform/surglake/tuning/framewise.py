"""A backbone's own phase head, scored with no temporal model."""

import safetensors.torch

from surglake.bundle import Bundle
from surglake.evaluation import Scores, score
from surglake.lake import Lake
from surglake.lake.samples import matrix
from surglake.scoring.models import true_phases
from surglake.timeline import phase_ids
from surglake_schemas.errors import UsageError
from surglake_schemas.records import Labels
from surglake_schemas.tables import FEATURES


def score_frames(lake: Lake, backbone: Bundle, dataset: str, split: str = "test") -> Scores:
    """From the stored features, under protocol `strict`."""
    weights, phases = safetensors.torch.load(backbone.read_weights()), backbone.manifest.phases
    if "phase_head.weight" not in weights:
        raise UsageError(f"{backbone.id} was not fine-tuned, so it has no phase head to score")
    head, bias = (weights[f"phase_head.{name}"].float().numpy() for name in ("weight", "bias"))
    features, truths, answers = lake.current(FEATURES, dataset, backbone.id), {}, {}
    for video_id, intervals in true_phases(lake, dataset, split).items():
        rows = features[video_id].read(["time_s", "vector"])
        truths[video_id] = phase_ids(Labels(intervals), rows["time_s"].to_numpy(), phases)
        answers[video_id] = (matrix(rows["vector"]) @ head.T + bias).argmax(axis=1)
    return score(truths, answers, phases, "strict", backbone.manifest.sampling.fps)

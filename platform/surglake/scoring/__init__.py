"""Scores of the lake's models and of anyone's prediction files: what is matched, aligned and stored."""

from surglake.scoring.models import score_model, score_models
from surglake.scoring.result import Result

__all__ = ["Result", "score_model", "score_models"]

"""Metrics and protocols: arrays in, numbers out. docs/evaluation.md defines each of them."""

from surglake.evaluation.protocols import PROTOCOLS, UNLABELLED
from surglake.evaluation.scores import Scores, score

__all__ = ["PROTOCOLS", "UNLABELLED", "Scores", "score"]

"""Metrics and protocols: arrays in, numbers out. docs/evaluation.md defines each of them."""

from surglake.evaluation.protocols import PROTOCOLS
from surglake.evaluation.scores import Scores, score
from surglake.timeline import UNLABELLED

__all__ = ["PROTOCOLS", "UNLABELLED", "Scores", "score"]

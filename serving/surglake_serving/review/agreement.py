"""A model against labels, as `evaluate` judges it: at the model's own samples, where there is truth."""

from collections.abc import Sequence

import numpy as np

from surglake.evaluation import PROTOCOLS
from surglake.scoring.answers import Answers
from surglake.timeline import UNLABELLED, phase_ids
from surglake_schemas.records import Interval, Labels


class Agreement:
    def __init__(self, said: Answers, labels: Sequence[Interval]) -> None:
        self._said = said
        self._phases = list(dict.fromkeys([*said.phases, *(interval.name for interval in labels)]))
        self._truth = phase_ids(Labels(tuple(labels)), said.times_s, self._phases)
        self._labelled = self._truth != UNLABELLED

    @property
    def has_truth(self) -> bool:
        return bool(self._labelled.any())

    def accuracy(self) -> float | None:
        if not self.has_truth:
            return None
        truth, predicted = self._truth[self._labelled], self._said.phase_ids[self._labelled]
        return float(PROTOCOLS["strict"].judge(truth, predicted, self._phases, self._said.fps)[0])

    def disagreements(self) -> list[tuple[float, float]]:
        """(start_s, end_s) of each run of samples that count as wrong."""
        said = self._said
        wrong = self._labelled & (self._truth != said.phase_ids)
        verdicts = Answers(said.times_s, wrong.astype(np.int64), ["right", "wrong"], said.fps)
        return [(start_s, end_s) for start_s, end_s, verdict in verdicts.segments() if verdict == "wrong"]

"""Scoring synthetic 40-minute surgeries: against scikit-learn, with a plain loop for the edit score."""

from itertools import groupby

import numpy as np
from sklearn import metrics

from benchmarks.measuring import measure, report
from surglake.evaluation import score


def edit(truth, predicted):
    true, claimed = ([phase for phase, _ in groupby(ids.tolist())] for ids in (truth, predicted))
    row = list(range(len(claimed) + 1))
    for i, a in enumerate(true, 1):
        above, row = row, [i]
        for j, b in enumerate(claimed, 1):
            row.append(min(above[j] + 1, row[-1] + 1, above[j - 1] + (a != b)))
    return 1 - row[-1] / max(len(true), len(claimed))


def usual(truths, predictions):
    rows = []
    for truth, predicted in zip(truths.values(), predictions.values(), strict=True):
        precision, recall, f1, _ = metrics.precision_recall_fscore_support(truth, predicted, average="macro")
        jaccard = metrics.jaccard_score(truth, predicted, average="macro")
        rows.append([np.mean(truth == predicted), precision, recall, jaccard, f1, edit(truth, predicted)])
    return np.mean(rows, 0)


def ours(truths, predictions):
    return list(score(truths, predictions, "abcdefg").summary.values())[:6]


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    for count in (80, 800):
        truths = {f"video{n}": np.sort(rng.integers(7, size=2400)) for n in range(count)}
        wrong = {video: np.repeat(rng.random(120) < 0.2, 20) for video in truths}
        predictions = {video: (truth + wrong[video]) % 7 for video, truth in truths.items()}
        baseline, scored = (measure(way, truths, predictions) for way in (usual, ours))
        np.testing.assert_allclose(scored.result, baseline.result)
        report(f"Scoring {count} surgeries", baseline, scored)

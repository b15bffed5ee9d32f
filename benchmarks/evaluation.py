"""Scoring 32 surgeries, against scikit-learn for frames and a plain loop for the edit score.

python -m benchmarks.evaluation
"""

import timeit
from itertools import groupby

import numpy as np
from sklearn import metrics

from surglake.evaluation import score

rng = np.random.default_rng(0)
TRUTHS = {f"video{n}": np.sort(rng.integers(7, size=2400)) for n in range(32)}
PREDICTIONS = {v: np.where(np.repeat(rng.random(120) < 0.2, 20), (t + 1) % 7, t) for v, t in TRUTHS.items()}


def edit(truth, predicted):
    true, claimed = ([phase for phase, _ in groupby(ids.tolist())] for ids in (truth, predicted))
    row = list(range(len(claimed) + 1))
    for i, a in enumerate(true, 1):
        above, row = row, [i]
        for j, b in enumerate(claimed, 1):
            row.append(min(above[j] + 1, row[-1] + 1, above[j - 1] + (a != b)))
    return 1 - row[-1] / max(len(true), len(claimed))


def usual():
    rows = []
    for truth, predicted in zip(TRUTHS.values(), PREDICTIONS.values(), strict=True):
        precision, recall, f1, _ = metrics.precision_recall_fscore_support(truth, predicted, average="macro")
        jaccard = metrics.jaccard_score(truth, predicted, average="macro")
        rows.append([np.mean(truth == predicted), precision, recall, jaccard, f1, edit(truth, predicted)])
    return np.mean(rows, 0)


def ours():
    return list(score(TRUTHS, PREDICTIONS, "abcdefg").summary.values())[:6]


if __name__ == "__main__":
    np.testing.assert_allclose(ours(), usual())
    for way in (usual, ours):
        print(f"{way.__name__}: {1000 * min(timeit.repeat(way, number=1, repeat=5)):.1f} ms")

"""New surgeries from old ones: other durations, phases borrowed from other patients, late starts and gaps."""

from collections.abc import Sequence

import numpy as np

from surglake.models.temporal.gaps import LONGEST_GAP_S, SHORTEST_GAP_S
from surglake.run_lengths import Runs
from surglake.timeline import UNLABELLED

_BORROW_CHANCE = 0.5
_CUT_CHANCE = 0.3
"""Of a late start, and again of a cut that nothing shows."""
_KNOWN_GAP_CHANCE = 0.4
_CENTRING = 6
"""Of the beta distribution that places a cut. Evenly spread cuts seldom hide a phase, and teach little."""
_LOG_PACES, _WIDE_LOG_PACES = (-0.6, 0.6), (-1.5, 1.0)


def retimed(
    targets: Sequence[np.ndarray], random: np.random.Generator, widely: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """A variation on the first of these videos: for each new sample, its video and its position there."""
    runs = [Runs.of(video) for video in targets]
    pace, donor = random.uniform(-0.15, 0.15), 0
    videos, positions = [], []
    for start, end, phase in zip(*runs[0], strict=True):
        if random.random() < _BORROW_CHANCE:
            donor = int(random.integers(len(targets)))
        video, alike = 0, np.flatnonzero(runs[donor].ids == phase)
        if donor and len(alike) and phase != UNLABELLED:
            video, run = donor, random.choice(alike)
            start, end = runs[donor].starts[run], runs[donor].ends[run]
        positions.append(
            np.arange(
                start, end - 1e-6, np.exp(pace + random.uniform(*(_WIDE_LOG_PACES if widely else _LOG_PACES)))
            ).astype(np.int64)
        )
        videos.append(np.full(len(positions[-1]), video))
    kept = np.arange(sum(map(len, positions)))
    if random.random() < _CUT_CHANCE:
        kept = kept[random.integers(len(kept) // 2 + 1) :]
    if random.random() < _CUT_CHANCE:
        first = random.integers(len(kept))
        kept = np.delete(kept, np.s_[first : first + random.integers(len(kept) // 6 + 1)])
    return np.concatenate(videos)[kept], np.concatenate(positions)[kept]


def with_gap(targets: np.ndarray, fps: float, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """For a model that learns gaps: the samples of a video to keep, and their times."""
    kept = np.arange(len(targets))
    length = round(random.uniform(SHORTEST_GAP_S, LONGEST_GAP_S) * fps)
    if random.random() < _KNOWN_GAP_CHANCE and length < len(kept) / 3:
        first = int(random.beta(_CENTRING, _CENTRING) * (len(kept) - length))
        rest = np.delete(kept, np.s_[first : first + length])
        kept = rest if (targets[rest] != UNLABELLED).any() else kept
    return kept, kept / fps

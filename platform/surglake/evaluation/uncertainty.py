"""How far a score can be trusted: over other videos, over seeds, and against another model.

Each function takes the scores of one or more seeds of a recipe, all on the same videos.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from surglake.evaluation.scores import Scores, defined
from surglake.evaluation.segmentation import MaskScores
from surglake_schemas.errors import SurglakeError

DRAWS = 2000
EXACT_TEST_VIDEOS = 16
LOWER_IS_BETTER = frozenset({"false_switches_per_hour", "delay_s", "missed_changes", "ece"})

Row = Mapping[str, float | None]
Seeds = Sequence[Scores | MaskScores]


class Difference(NamedTuple):
    """A challenger's score minus a baseline's."""

    difference: float
    interval: tuple[float, float] | None
    p_value: float
    """Two-sided, from flipping the signs of the per-video differences."""
    wins: int
    losses: int


def mean_row(rows: Iterable[Row]) -> dict[str, float | None]:
    """Each metric's mean over the rows that define it."""
    return {name: float(np.mean(values)) if values else None for name, values in _columns(rows).items()}


def seed_spread(seeds: Seeds) -> dict[str, float]:
    """Sample standard deviation of each summary score; empty for one seed."""
    columns = _columns(seed.summary for seed in seeds)
    return {name: float(np.std(values, ddof=1)) for name, values in columns.items() if len(values) > 1}


def intervals(seeds: Seeds) -> dict[str, tuple[float, float]]:
    """95% percentile bootstrap over videos, of the mean over seeds; empty for one video."""
    bounds = {name: _bounds(values, seeds[0]) for name, values in _bootstrap(seeds, seeds[0]).items()}
    return {name: interval for name, interval in bounds.items() if interval}


def compare(challenger: Seeds, baseline: Seeds) -> dict[str, Difference]:
    """Paired: each bootstrap draw takes the same videos for both."""
    first = baseline[0]
    drawn = [_bootstrap(seeds, first) for seeds in (challenger, baseline)]
    ours, theirs = (mean_row(seed.summary for seed in seeds) for seeds in (challenger, baseline))
    pairs = [
        [mean_row(seed.per_video[video] for seed in seeds) for seeds in (challenger, baseline)]
        for video in first.videos
    ]
    signs = _sign_flips(len(first.videos))
    differences = {}
    for name in ours:
        if (difference := defined(_gap(ours[name], theirs[name]))) is None:
            continue
        gaps = np.nan_to_num([_gap(a[name], b[name]) for a, b in pairs])
        # Sizes are compared, since a switch that comes early is no better than one as late.
        growth = np.nan_to_num([abs(_gap(a[name], 0)) - abs(_gap(b[name], 0)) for a, b in pairs])
        gains = -growth if name in LOWER_IS_BETTER else growth
        differences[name] = Difference(
            difference,
            _bounds(drawn[0][name] - drawn[1][name], first),
            float(np.mean(np.abs(signs @ gaps) >= abs(gaps.sum()) - 1e-12)),
            int((gains > 0).sum()),
            int((gains < 0).sum()),
        )
    return differences


def _columns(rows: Iterable[Row]) -> dict[str, list[float]]:
    columns: dict[str, list[float]] = {}
    for row in rows:
        for name, value in row.items():
            columns.setdefault(name, []).extend([] if value is None else [value])
    return columns


def _gap(ours: float | None, theirs: float | None) -> float:
    return np.nan if ours is None or theirs is None else ours - theirs


def _bootstrap(seeds: Seeds, like: Scores | MaskScores) -> dict[str, np.ndarray]:
    for seed in seeds:
        if (seed.videos, seed.protocol) != (like.videos, like.protocol):
            raise SurglakeError("Scores can be pooled or compared only on the same videos and protocol")
    size = len(like.videos)
    counts = np.random.default_rng(0).multinomial(size, np.full(size, 1 / size), DRAWS)
    drawn = [seed.resampled(counts) for seed in seeds]
    return {name: np.mean([draw[name] for draw in drawn], 0) for name in drawn[0]}


def _bounds(values: np.ndarray, scores: Scores | MaskScores) -> tuple[float, float] | None:
    if len(scores.videos) < 2 or np.isnan(values).all():
        return None
    low, high = np.nanpercentile(values, [2.5, 97.5])
    return float(low), float(high)


def _sign_flips(size: int) -> np.ndarray:
    """Every assignment of signs where there are few; otherwise a sample that includes the observed one."""
    if size <= EXACT_TEST_VIDEOS:
        return 1.0 - 2 * ((np.arange(2**size)[:, None] >> np.arange(size)) & 1)
    return np.r_[np.ones((1, size)), np.random.default_rng(0).choice([-1.0, 1.0], (DRAWS - 1, size))]

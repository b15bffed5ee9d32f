"""Repeat-factor sampling (Gupta et al., 2019): images that show a rare class are seen more often."""

import numpy as np


def repeat_factors(present: np.ndarray, threshold: float) -> np.ndarray:
    """Per image, the largest sqrt(threshold / frequency) among its classes, and at least 1.

    `present` is (images, classes) bool.
    """
    frequencies = np.maximum(present.mean(0), np.finfo(float).tiny)
    return (present * np.sqrt(threshold / frequencies)).max(1, initial=1.0)


def draw_repeats(factors: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Whole counts whose expectation is `factors`. Their sum is the same in every draw."""
    order = rng.permutation(len(factors))
    total = factors.sum()
    marks = np.floor(np.cumsum(factors[order]) * (round(total) / total) + rng.uniform(1e-6, 1 - 1e-6))
    counts = np.empty(len(factors), int)
    counts[order] = np.diff(marks, prepend=0)
    return counts

"""Scores of remaining time, beside what the clock alone would say."""

from collections.abc import Sequence

import numpy as np

MINUTES_LEFT = (30, 15, 5)
_AROUND_S = 30
"""A score at so many minutes from the end covers this long on each side."""


def by_clock(elapsed_s: np.ndarray, durations_s: Sequence[float]) -> np.ndarray:
    """The median time left, at these times, in those other operations that were still going on."""
    known = np.sort(durations_s)
    middle = (np.searchsorted(known, elapsed_s, "right") + len(known) - 1) / 2
    return np.maximum(np.interp(middle, np.arange(len(known)), known) - elapsed_s, 0)


def score_remaining(
    elapsed_s: np.ndarray, duration_s: float, said_s: np.ndarray, durations_s: Sequence[float]
) -> dict[str, float | None]:
    """One operation. `said_s` is (T, 3): the estimate and its interval, NaN where there is none.

    A sample with no estimate counts as one of zero, outside its interval. `durations_s` are the clock's.
    """
    left_s = duration_s - elapsed_s
    errors_s = {
        "remaining": np.abs(np.nan_to_num(said_s[:, 0]) - left_s),
        "clock": np.abs(by_clock(elapsed_s, durations_s) - left_s) if durations_s else left_s * np.nan,
    }
    moments = {"": left_s > 0, **{f"_at_{m}": np.abs(left_s - 60 * m) <= _AROUND_S for m in MINUTES_LEFT}}
    return {
        "remaining_coverage": _mean((said_s[:, 1] <= left_s) & (left_s <= said_s[:, 2])),
        **{
            f"{who}_mae{when}_s": _mean(errors[rows])
            for when, rows in moments.items()
            for who, errors in errors_s.items()
        },
    }


def _mean(values: np.ndarray) -> float | None:
    return float(values.mean()) if len(values) and not np.isnan(values).any() else None

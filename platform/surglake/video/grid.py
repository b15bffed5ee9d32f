"""The sampling rule, shared by files and live streams.

Sample k is the frame on screen k / fps seconds after the first shown frame. Times here count from that frame.
"""

import math

ROUNDING_S = 1e-6
"""Times this close are the same time."""


def first_sample_from(time_s: float, fps: float) -> int:
    """The first sample at or after `time_s`, which is also the number of samples before it."""
    return max(0, math.ceil((time_s - ROUNDING_S) * fps))


def settle(next_index: int, time_s: float, fps: float) -> tuple[range, range]:
    """What a frame that arrives at `time_s` decides, when samples before `next_index` are already decided.

    Returns the samples that show the previous frame, and the one (or none) that shows this frame because it
    is stamped exactly on the grid. The second range's `stop` is the new `next_index`.
    """
    own = max(next_index, first_sample_from(time_s, fps))
    on_grid = abs(own / fps - time_s) <= ROUNDING_S
    return range(next_index, own), range(own, own + on_grid)

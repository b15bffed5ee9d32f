"""Where still images and masks fall on a video's grid of samples."""

from collections.abc import Mapping

import numpy as np

from surglake.ingestion.tasks import Still
from surglake.readers.alignment import FrameClock
from surglake.readers.coco.drawing import source_of
from surglake.storage import File
from surglake.video import first_sample_from

_MAX_MISSING = 0.1
"""A folder that lacks more of its frames than this is a sparse set."""


def scattered(files: Mapping[int, File], clock: FrameClock) -> list[Still]:
    return [Still(number, clock.seconds(number), source_of(files[number])) for number in sorted(files)]


def regular(files: Mapping[int, File], clock: FrameClock) -> tuple[list[Still], float] | None:
    """The images as consecutive samples, and their rate; None if they are not evenly spaced.

    Where an image is missing, the one before stays on screen.
    """
    numbers = np.array(sorted(files))
    gaps = np.diff(numbers)
    usual = np.sort(gaps)[(len(gaps) - 1) // 2] if len(gaps) else 1
    indices = np.append(0, np.cumsum(np.round(gaps / usual))).astype(int)
    stride = (numbers[-1] - numbers[0]) / indices[-1] if indices[-1] else 1
    # One frame a second of a 29.97 fps video has numbers that are now 30 apart, now 29.
    is_even = np.abs(numbers - numbers[0] - indices * stride).max() <= min(1, stride / 4)
    if (
        not is_even
        or len(set(indices)) < len(indices)
        or len(indices) < (1 - _MAX_MISSING) * (indices[-1] + 1)
    ):
        return None
    fps = 1 / clock.seconds(numbers[0] + stride)
    rounded = float(f"{fps:.3g}")
    fps = (
        rounded
        if abs(rounded / fps - 1) * indices[-1] * stride <= 1.01 and stride % 1
        else round(float(fps), 9)
    )
    shown = numbers[np.searchsorted(indices, np.arange(indices[-1] + 1), side="right") - 1]
    return [Still(index, index / fps, source_of(files[number])) for index, number in enumerate(shown)], fps


def masks_of_stills(masks: Mapping[int, File], files: Mapping[int, File], stills: list[Still]) -> list[Still]:
    by_image = {source_of(files[number]): mask for number, mask in masks.items() if number in files}
    return [
        still._replace(source=source_of(by_image[still.source]))
        for still in stills
        if still.source in by_image
    ]


def masks_of_samples(
    masks: Mapping[int, File], clock: FrameClock, fps: float, frame_count: int
) -> list[Still]:
    """A mask counts for the samples that show its very frame."""
    found = []
    for number in sorted(masks):
        first, stop = (first_sample_from(clock.seconds(edge), fps) for edge in (number, number + 1))
        found += [
            Still(index, index / fps, source_of(masks[number]))
            for index in range(first, min(stop, frame_count))
        ]
    return found

"""Frames from the lake in shuffled order, in memory that does not grow with the dataset."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from itertools import islice
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow.parquet as pq
import torch

from surglake.inference.pictures import Pictures
from surglake.lake.samples import Stored
from surglake.models.pixels import decode
from surglake.training.worker_group import WorkerGroup

Item = TypeVar("Item")
_BUFFER_FRAMES = 2048
_OPEN_FILES = 256


class StoredFrame(NamedTuple):
    video: int
    """Its video's position in the list given."""
    position: int
    """Its row in that video."""
    jpeg: bytes


def stream_frames(
    videos: Sequence[Stored],
    wanted: Sequence[np.ndarray],
    group: WorkerGroup,
    random: np.random.Generator | None,
) -> Iterator[StoredFrame]:
    """This worker's share of the rows where `wanted[video]` is true; in order if `random` is None.

    Small row groups are read in random order across all videos, and a buffer mixes their frames.
    """

    @lru_cache(_OPEN_FILES)
    def opened(video: int, file: int) -> pq.ParquetFile:
        return videos[video].open(videos[video].files[file])

    row_groups = []
    for video, stored in enumerate(videos):
        size, offset = stored.slot.table.rows_per_group, 0
        for file, data in enumerate(stored.files):
            needed = np.unique(np.flatnonzero(wanted[video][offset : offset + data.rows]) // size)
            row_groups += [(video, file, n, offset + n * size) for n in needed.tolist()]
            offset += data.rows
    if random is not None:
        random.shuffle(row_groups)

    def frames() -> Iterator[StoredFrame]:
        for video, file, row_group, first in group.share(row_groups):
            jpegs = (
                opened(video, file).read_row_group(row_group, ["jpeg"], use_threads=False)["jpeg"].to_pylist()
            )
            yield from (
                StoredFrame(video, row, jpeg) for row, jpeg in enumerate(jpegs, first) if wanted[video][row]
            )

    return frames() if random is None else _mixed(frames(), random)


def decode_pictures(
    batch: Sequence[StoredFrame], videos: Sequence[Pictures], size: tuple[int, int], device: torch.device
) -> torch.Tensor:
    """As the network will be shown them once it is trained. `videos` are located."""
    boxes = [videos[frame.video].box(frame.position) for frame in batch]
    return decode([frame.jpeg for frame in batch], size, device, boxes)


def _mixed(items: Iterator[Item], random: np.random.Generator) -> Iterator[Item]:
    buffer = list(islice(items, _BUFFER_FRAMES))
    for item in items:
        index = random.integers(len(buffer))
        yield buffer[index]
        buffer[index] = item
    yield from (buffer[index] for index in random.permutation(len(buffer)))


def in_batches(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    """A last batch of one joins the batch before it, since batch norm cannot train on a single frame."""
    remaining = iter(items)
    batch = list(islice(remaining, size))
    while batch:
        following = list(islice(remaining, size))
        if len(following) == 1 < size:
            batch, following = batch + following, []
        yield batch
        batch = following


def prefetched(items: Iterator[Item]) -> Iterator[Item]:
    """Make the next item in a thread while this one is in use."""
    with ThreadPoolExecutor(1) as thread:
        pending = thread.submit(next, items, None)
        while (item := pending.result()) is not None:
            pending = thread.submit(next, items, None)
            yield item

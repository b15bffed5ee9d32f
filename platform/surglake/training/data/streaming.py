"""Frames from the lake in shuffled order, in memory that does not grow with the dataset."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, islice
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch

from surglake.inference.pictures import Pictures
from surglake.lake.parquet import RowGroups
from surglake.lake.samples import Stored
from surglake.models.pixels import decode
from surglake.prefetching import map_ahead
from surglake.training.worker_group import WorkerGroup
from surglake_schemas.errors import UsageError

Item = TypeVar("Item")
_CPU = torch.device("cpu")
_BUFFER_FRAMES = 2048
_OPEN_FILES = 256
_READS_AT_ONCE = 32
"""Of eight frames each. At 30 ms a request, that is 8,000 frames a second."""
_MOST_DECODING_THREADS = 16


class StoredFrame(NamedTuple):
    video: int
    """Its video's position in the list given."""
    position: int
    """Its row in that video."""
    jpeg: bytes


class _RowGroup(NamedTuple):
    video: int
    file: int
    number: int
    first: int
    rows: list[int]
    """Those to take. Like `first`, they count from the video's start."""


def stream_frames(
    videos: Sequence[Stored],
    wanted: Sequence[np.ndarray],
    group: WorkerGroup,
    random: np.random.Generator | None,
) -> Iterator[StoredFrame]:
    """This worker's share of the rows where `wanted[video]` is true; in order if `random` is None.

    Small row groups are read in random order across all videos, many at once. A buffer mixes their frames.
    """
    total = sum(int(mask.sum()) for mask in wanted)
    first, stop = (total * rank // group.size for rank in (group.rank, group.rank + 1))
    return _stream(videos, wanted, range(first, stop), random)


def stream_batches(
    videos: Sequence[Stored],
    wanted: Sequence[np.ndarray],
    group: WorkerGroup,
    random: np.random.Generator,
    batch_size: int,
) -> Iterator[list[StoredFrame]]:
    """This worker's part of each batch of an epoch. Every worker has a part of every batch, as DDP needs."""
    total, workers = sum(int(mask.sum()) for mask in wanted), group.size
    if total < workers:
        raise UsageError(f"{workers} workers cannot share {total} training frames: use fewer")
    size = max(batch_size, workers)
    sizes = [min(size, total - start) for start in range(0, total, size)]
    # Batch norm cannot train on a single frame.
    if len(sizes) > 1 and sizes[-1] < min(size, 2 * workers):
        sizes[-2:] = [sum(sizes[-2:])]
    first = sum(len(range(rank, size, workers)) for size in sizes for rank in range(group.rank))
    parts = [len(group.share(range(size))) for size in sizes]
    frames = _stream(videos, wanted, range(first, first + sum(parts)), random)
    return (list(islice(frames, part)) for part in parts)


def collated(
    collate: Callable[[list[StoredFrame]], Item], batches: Iterable[list[StoredFrame]]
) -> Iterator[Item]:
    """Each of this worker's cores decodes a batch ahead."""
    return map_ahead(collate, batches, min(max(2, torch.get_num_threads()), _MOST_DECODING_THREADS))


def _stream(
    videos: Sequence[Stored], wanted: Sequence[np.ndarray], share: range, random: np.random.Generator | None
) -> Iterator[StoredFrame]:
    """`share` is a stretch of the epoch's frames, which every worker puts in the same order."""

    @lru_cache(_OPEN_FILES)
    def opened(video: int, file: int) -> RowGroups:
        return videos[video].open(videos[video].files[file])

    def read(part: _RowGroup) -> list[StoredFrame]:
        jpegs = opened(part.video, part.file).read([part.number], ["jpeg"])["jpeg"].to_pylist()
        return [StoredFrame(part.video, row, jpegs[row - part.first]) for row in part.rows]

    row_groups: list[Any] = list(_row_groups(videos, wanted))
    if random is not None:
        random.shuffle(row_groups)
    frames = chain.from_iterable(map_ahead(read, _within(row_groups, share), _READS_AT_ONCE))
    return frames if random is None else _mixed(frames, random)


def _row_groups(videos: Sequence[Stored], wanted: Sequence[np.ndarray]) -> Iterator[_RowGroup]:
    for video, stored in enumerate(videos):
        size, offset = stored.slot.table.rows_per_group, 0
        for file, data in enumerate(stored.files):
            inside = defaultdict(list)
            for row in np.flatnonzero(wanted[video][offset : offset + data.rows]).tolist():
                inside[row // size].append(offset + row)
            yield from (_RowGroup(video, file, n, offset + n * size, rows) for n, rows in inside.items())
            offset += data.rows


def _within(row_groups: Iterable[_RowGroup], share: range) -> Iterator[_RowGroup]:
    before = 0
    for part in row_groups:
        if rows := part.rows[max(share.start - before, 0) : max(share.stop - before, 0)]:
            yield part._replace(rows=rows)
        before += len(part.rows)


def decode_pictures(
    batch: Sequence[StoredFrame],
    videos: Sequence[Pictures],
    size: tuple[int, int],
    device: torch.device = _CPU,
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

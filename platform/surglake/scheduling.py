"""How a job's work is cut into pieces, sent to workers, and put together again as whole videos."""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, Self, TypeVar

from surglake.lake.delta import DataFile
from surglake.lake.samples import Slot

Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]
"""Shaped like the builtin `map`; results may come in any order. Its items are `WorkBatch`es."""

_MAX_BATCH_S = 1.0
_MIN_BATCHES = 8
_MIN_COMMIT_INTERVAL_S = 1.0
_WORK_PER_COMMIT = 10
"""Commits take at most a tenth of the time."""


class Costed(Protocol):
    @property
    def cost_s(self) -> float:
        """About how long one core needs."""


class Divisible(Costed, Protocol):
    """Rows of one video, yet to be written."""

    @property
    def slot(self) -> Slot: ...

    def split(self, count: int) -> Sequence[Self]:
        """Up to `count` consecutive parts."""


Item = TypeVar("Item", bound=Costed)
Piece = TypeVar("Piece", bound=Divisible)
Result = TypeVar("Result")


@dataclass
class WorkBatch:
    function: Callable[[Any], Any]
    items: list[Any] = field(default_factory=list)
    cost_s: float = 0.0

    def run(self) -> list[Any]:
        return [self.function(item) for item in self.items]


@dataclass(frozen=True)
class WriteResult:
    slot: Slot
    file: DataFile | None = None
    error: str | None = None
    warnings: Sequence[str] = ()


def equal_slices(length: int, count: int) -> list[slice]:
    size = max(1, math.ceil(length / count))
    return [slice(start, start + size) for start in range(0, length, size)]


def map_in_batches(
    mapper: Mapper, function: Callable[[Item], Result], items: Sequence[Item], batch_s: float | None = None
) -> Iterator[Result]:
    """Small items travel together, so that scheduling them does not cost more than doing them."""
    batch_s = batch_s or min(_MAX_BATCH_S, sum(item.cost_s for item in items) / _MIN_BATCHES)
    batches: list[WorkBatch] = []
    for item in items:
        if not batches or batches[-1].cost_s + item.cost_s > batch_s:
            batches.append(WorkBatch(function))
        batches[-1].items.append(item)
        batches[-1].cost_s += item.cost_s
    if batches:
        for results in mapper(WorkBatch.run, batches):
            yield from results


def write_videos(
    mapper: Mapper,
    write: Callable[[Piece], WriteResult],
    tasks: Iterable[Piece],
    commit: Callable[[dict[str, list[WriteResult]]], None],
    piece_s: float,
) -> None:
    """Run `write` on workers, on pieces of about `piece_s`, and commit as `commit_whole_videos` does."""
    pieces = in_pieces(tasks, piece_s)
    expected = Counter(piece.slot.video_id for piece in pieces)
    commit_whole_videos(map_in_batches(mapper, write, pieces), expected, commit)


def in_pieces(tasks: Iterable[Piece], piece_s: float) -> list[Piece]:
    """An odd number of pieces would leave a core idle during the last one."""
    return [piece for task in tasks for piece in task.split(2 * round(task.cost_s / piece_s / 2) or 1)]


def commit_whole_videos(
    written: Iterable[WriteResult],
    expected: Mapping[str, int],
    commit: Callable[[dict[str, list[WriteResult]]], None],
) -> None:
    """`expected` is each video's number of pieces.

    `commit` gets the videos whose pieces have all ended: now and then, and once at the end, whatever happens.
    """
    results: dict[str, list[WriteResult]] = defaultdict(list)
    finished: dict[str, list[WriteResult]] = {}
    due = time.monotonic() + _MIN_COMMIT_INTERVAL_S
    try:
        for result in written:
            video_id = result.slot.video_id
            results[video_id].append(result)
            if len(results[video_id]) == expected[video_id]:
                finished[video_id] = results.pop(video_id)
            if finished and (started := time.monotonic()) >= due:
                videos, finished = finished, {}
                commit(videos)
                ended = time.monotonic()
                due = ended + max(_MIN_COMMIT_INTERVAL_S, _WORK_PER_COMMIT * (ended - started))
    finally:
        commit(finished)

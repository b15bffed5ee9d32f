"""What every extraction shares: finding the work, cutting it up, and committing whole videos."""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Generic, TypeVar

from tenacity import retry, retry_if_exception_type, stop_after_attempt

from surglake.lake import Lake
from surglake.lake.delta import DataFile
from surglake.lake.freshness import expected_fingerprints, fresh
from surglake.lake.samples import Columns, Slot
from surglake_schemas.errors import ErasedError
from surglake_schemas.tables import FAILURES, SampleTable

Source = TypeVar("Source")
Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]
"""Shaped like the builtin `map`, though results may come in any order."""

_COMMIT_EVERY_S = 2.0


@dataclass
class Filled:
    table: str
    source: str
    computed: list[str] = field(default_factory=list)
    unchanged: list[str] = field(default_factory=list)
    failed: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class _Piece(Generic[Source]):
    slot: Slot
    source: Source
    rows: range


def fill(
    lake: Lake,
    table: SampleTable,
    dataset: str,
    maker: str,
    sources: Mapping[str, tuple[Source, int]],
    compute: Callable[[Source, range], Iterable[Columns]],
    mapper: Mapper,
    rows_per_task: int,
    divisible: bool = True,
) -> Filled:
    """Make `maker`'s rows for each video in `sources` (what to read, how many rows) that lacks them.

    `compute(source, positions)` runs on workers. A task gets about `rows_per_task` rows: several short videos
    or, if `divisible`, part of a long one. A video that fails is recorded, and the others go on.
    """
    expected = expected_fingerprints(lake, table, dataset, maker)
    current = fresh(lake.samples.intact(table, dataset, maker), expected)
    report = Filled(table.name, maker, unchanged=[video_id for video_id in sources if video_id in current])
    pieces = []
    for video_id, (source, count) in sources.items():
        if video_id not in current:
            slot = lake.samples.slot(table, dataset, video_id, expected[video_id], maker)
            # An even number of equal pieces, so that no core waits for the last.
            parts = 2 * math.ceil(count / rows_per_task / 2) if divisible and count > rows_per_task else 1
            step = max(math.ceil(count / parts), 1)
            pieces += [
                _Piece(slot, source, range(count)[first : first + step]) for first in range(0, count, step)
            ]

    awaited = Counter(piece.slot.video_id for piece in pieces)
    written: dict[str, list[DataFile]] = defaultdict(list)
    finished: list[str] = []
    committed_at = time.monotonic()

    @retry(retry=retry_if_exception_type(ErasedError), stop=stop_after_attempt(3), reraise=True)
    def commit() -> None:
        # A video may have been erased or renamed meanwhile, and its rows must not come back.
        erased = lake.erased()
        present = {v.video_id for v in lake.videos(dataset) if not erased.covers(vars(v))} if finished else ()
        for video_id in [video_id for video_id in finished if video_id not in present]:
            finished.remove(video_id)
            report.failed.pop(video_id, None)
            for file in written.pop(video_id, ()):
                (lake.root / table.name / file.path).delete()
        whole = [video_id for video_id in finished if video_id not in report.failed]
        lake.samples.commit(table, [file for video_id in whole for file in written[video_id]])
        step = {"dataset": dataset, "step": table.name, "source": maker}
        failures = [
            {**step, "video_id": v, "error": report.failed[v]} for v in finished if v in report.failed
        ]
        if failures or len(lake.rows.read(FAILURES, **step)):  # type: ignore[arg-type]
            # An earlier run may have ended between a video's commit and the clearing of its failure.
            mended = [(dataset, v, table.name, maker) for v in (*whole, *report.unchanged)]
            lake.rows.replace(FAILURES, failures, clear=mended)
        report.computed += whole
        finished.clear()

    try:
        for results in mapper(partial(_run, compute), _tasks(pieces, rows_per_task)):
            for video_id, result in results:
                if isinstance(result, DataFile):
                    written[video_id].append(result)
                else:
                    report.failed[video_id] = result
                awaited[video_id] -= 1
                if not awaited[video_id]:
                    finished.append(video_id)
            if finished and time.monotonic() - committed_at > _COMMIT_EVERY_S:
                commit()
                committed_at = time.monotonic()
    finally:
        commit()
    return report


def _tasks(pieces: list[_Piece[Source]], rows_per_task: int) -> Iterator[list[_Piece[Source]]]:
    task: list[_Piece[Source]] = []
    rows = 0
    for piece in pieces:
        if task and rows + len(piece.rows) > rows_per_task:
            yield task
            task, rows = [], 0
        task.append(piece)
        rows += len(piece.rows)
    if task:
        yield task


def _run(
    compute: Callable[[Source, range], Iterable[Columns]], pieces: list[_Piece[Source]]
) -> list[tuple[str, DataFile | str]]:
    results: list[tuple[str, DataFile | str]] = []
    for piece in pieces:
        try:
            result = piece.slot.write(compute(piece.source, piece.rows)) or "No rows came of it"
        except Exception as error:
            result = f"{type(error).__name__}: {error}"
        results.append((piece.slot.video_id, result))
    return results

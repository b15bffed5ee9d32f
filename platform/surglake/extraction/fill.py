"""What every extraction shares: finding the work, and committing whole videos."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import compress
from typing import Generic, Self, TypeVar

from tenacity import retry, retry_if_exception_type, stop_after_attempt

from surglake.extraction.faults import TransientError, describe, is_transient, resuming
from surglake.kinds.registry import kind_of
from surglake.lake import Lake
from surglake.lake.delta import DataFile
from surglake.lake.freshness import expected_fingerprints, fresh
from surglake.lake.log_files import in_parallel
from surglake.lake.samples import Columns, Slot, Stored
from surglake.scheduling import (
    Mapper,
    WriteResult,
    commit_whole_videos,
    equal_slices,
    in_pieces,
    map_in_batches,
)
from surglake_schemas.errors import ErasedError
from surglake_schemas.tables import FAILURES, SampleTable

Source = TypeVar("Source")
_TASK_S = 1.0
"""The nominal cost of `rows_per_task` rows."""


@dataclass
class Filled:
    table: str
    source: str
    computed: list[str] = field(default_factory=list)
    unchanged: list[str] = field(default_factory=list)
    failed: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class _ComputeTask(Generic[Source]):
    slot: Slot
    source: Source
    rows: range
    row_cost_s: float
    divisible: bool

    @property
    def cost_s(self) -> float:
        return len(self.rows) * self.row_cost_s

    def split(self, count: int) -> list[Self]:
        parts = equal_slices(len(self.rows), count if self.divisible else 1)
        return [replace(self, rows=self.rows[part]) for part in parts]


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
    is_incomplete: Callable[[Stored], bool] | None = None,
) -> Filled:
    """Make `maker`'s rows for each video in `sources` (what to read, how many rows) that lacks them.

    `compute(source, positions)` runs on workers. A task gets about `rows_per_task` rows: several short videos
    or, if `divisible`, part of a long one. A bad video is recorded, and the others go on.
    Current rows are made again if `is_incomplete` says so.
    """
    report, slots = missing_slots(lake, table, dataset, maker, sources, is_incomplete)
    tasks = [
        _ComputeTask(slots[video_id], source, range(count), _TASK_S / rows_per_task, divisible)
        for video_id, (source, count) in sources.items()
        if video_id in slots
    ]
    left = {(piece.slot.video_id, piece.rows): piece for piece in in_pieces(tasks, _TASK_S)}
    expected = Counter(video_id for video_id, _ in left)

    def attempt() -> Iterator[WriteResult]:
        for rows, result in map_in_batches(mapper, partial(_write, compute), list(left.values()), _TASK_S):
            del left[result.slot.video_id, rows]
            yield result

    commit_results(lake, table, dataset, report, resuming(attempt), expected)
    return report


def missing_slots(
    lake: Lake,
    table: SampleTable,
    dataset: str,
    maker: str,
    videos: Collection[str],
    is_incomplete: Callable[[Stored], bool] | None = None,
) -> tuple[Filled, dict[str, Slot]]:
    """A report that lists the `videos` whose rows are current, and where the rows of each other one go."""
    expected = expected_fingerprints(lake, table, dataset, maker)
    current = fresh(lake.samples.intact(table, dataset, maker), expected)
    if is_incomplete is not None:
        wanted = [video_id for video_id in videos if video_id in current]
        for video_id in compress(wanted, in_parallel(is_incomplete, [current[v] for v in wanted])):
            del current[video_id]
    slots = {v: lake.samples.slot(table, dataset, v, expected[v], maker) for v in videos if v not in current}
    if slots and (model := lake.models.names().get(maker)):
        kind_of(model.manifest)  # A missing plug-in is one error, and no video's failure.
    return Filled(
        table.name, maker, unchanged=[video_id for video_id in videos if video_id in current]
    ), slots


def commit_results(
    lake: Lake,
    table: SampleTable,
    dataset: str,
    report: Filled,
    results: Iterable[WriteResult],
    expected: Mapping[str, int],
) -> None:
    """Commit or fail each video once its `expected` pieces have ended, and add it to `report`."""
    commit_whole_videos(results, expected, partial(_commit, lake, table, dataset, report))


def _write(
    compute: Callable[[Source, range], Iterable[Columns]], task: _ComputeTask[Source]
) -> tuple[range, WriteResult]:
    try:
        file = task.slot.write(compute(task.source, task.rows))
    except Exception as error:
        if is_transient(error):
            raise TransientError(describe(error)) from error
        return task.rows, WriteResult(task.slot, error=describe(error))
    return task.rows, WriteResult(task.slot, file, None if file else "No rows came of it")


@retry(retry=retry_if_exception_type(ErasedError), stop=stop_after_attempt(3), reraise=True)
def _commit(
    lake: Lake, table: SampleTable, dataset: str, report: Filled, finished: dict[str, list[WriteResult]]
) -> None:
    # A video may have been erased or renamed meanwhile, and its rows must not come back.
    erased = lake.erased()
    present = {v.video_id for v in lake.videos(dataset) if not erased.covers(vars(v))} if finished else ()
    whole: dict[str, list[DataFile]] = {}
    failed = {}
    for video_id, results in finished.items():
        files = [result.file for result in results if result.file]
        if video_id not in present:
            for file in files:
                (lake.root / table.name / file.path).delete()
        elif errors := [result.error for result in results if result.error]:
            failed[video_id] = errors[0]
        else:
            whole[video_id] = files
    lake.samples.commit(table, [file for files in whole.values() for file in files])
    step = {"dataset": dataset, "step": table.name, "source": report.source}
    failures = [{**step, "video_id": video_id, "error": error} for video_id, error in failed.items()]
    if failures or len(lake.rows.read(FAILURES, **step)):  # type: ignore[arg-type]
        # An earlier run may have ended between a video's commit and the clearing of its failure.
        mended = [(dataset, v, table.name, report.source) for v in (*whole, *report.unchanged)]
        lake.rows.replace(FAILURES, failures, clear=mended)
    report.computed += whole
    report.failed |= failed

"""What every extraction shares: finding the work, and committing whole videos."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import compress
from typing import Generic, Self, TypeVar

from tenacity import retry, retry_if_exception_type, stop_after_attempt

from surglake.kinds.registry import kind_of
from surglake.lake import Lake
from surglake.lake.delta import DataFile
from surglake.lake.freshness import expected_fingerprints, fresh
from surglake.lake.log_files import in_parallel
from surglake.lake.samples import Columns, Slot, Stored
from surglake.scheduling import Mapper, WriteResult, equal_slices, write_videos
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
    or, if `divisible`, part of a long one. A video that fails is recorded, and the others go on.
    Current rows are made again if `is_incomplete` says so.
    """
    expected = expected_fingerprints(lake, table, dataset, maker)
    current = fresh(lake.samples.intact(table, dataset, maker), expected)
    if is_incomplete is not None:
        wanted = [video_id for video_id in sources if video_id in current]
        for video_id in compress(wanted, in_parallel(is_incomplete, [current[v] for v in wanted])):
            del current[video_id]
    report = Filled(table.name, maker, unchanged=[video_id for video_id in sources if video_id in current])
    if sources.keys() - current.keys() and (model := lake.models.names().get(maker)):
        kind_of(model.manifest)  # A missing plug-in is one error, and no video's failure.
    tasks = [
        _ComputeTask(
            lake.samples.slot(table, dataset, video_id, expected[video_id], maker),
            source,
            range(count),
            _TASK_S / rows_per_task,
            divisible,
        )
        for video_id, (source, count) in sources.items()
        if video_id not in current
    ]
    commit = partial(_commit, lake, table, dataset, report)
    write_videos(mapper, partial(_write, compute), tasks, commit, _TASK_S, _TASK_S)
    return report


def _write(compute: Callable[[Source, range], Iterable[Columns]], task: _ComputeTask[Source]) -> WriteResult:
    try:
        file = task.slot.write(compute(task.source, task.rows))
    except Exception as error:
        return WriteResult(task.slot, error=f"{type(error).__name__}: {error}")
    return WriteResult(task.slot, file, None if file else "No rows came of it")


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

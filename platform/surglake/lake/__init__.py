"""A lake: one folder or `s3://` prefix that holds the Delta tables and the models."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from typing import Any

import pyarrow as pa

from surglake.lake.annotators import Annotators
from surglake.lake.arrays import VideoArrays, feature_rows
from surglake.lake.datasets import datasets_in
from surglake.lake.delta import Log
from surglake.lake.erased import Erased
from surglake.lake.freshness import expected_fingerprints, fresh
from surglake.lake.labels import LabelStore
from surglake.lake.past import PastLog
from surglake.lake.registry import Registry
from surglake.lake.rows import Row, Rows
from surglake.lake.samples import Samples, Stored
from surglake.lake.tags import TagStore
from surglake.lake.timestamps import Timestamps
from surglake.storage import Location
from surglake_schemas.errors import UsageError
from surglake_schemas.records import Dataset, Video
from surglake_schemas.tables import DATASETS, ERASURES, FRAMES, TABLES, VIDEOS, SampleTable, Table


class Lake:
    """The tables and models in a folder or under `s3://bucket/prefix`.

    By default it is `SURGLAKE_LAKE`, or else `./lake`.
    Opening one reads and writes nothing. It is safe across threads, and pickles as its location.
    """

    def __init__(self, uri: str | os.PathLike[str] | Location | None = None) -> None:
        self.root = Location.of(uri or os.environ.get("SURGLAKE_LAKE") or "lake")
        self._logs = {name: Log(self.root, table) for name, table in TABLES.items()}
        self.rows = Rows(self.log, self._refuse_erased)
        self.samples = Samples(self.root, self.log, self._refuse_erased)
        self.labels = LabelStore(self.rows)
        self.annotators = Annotators(self.rows)
        self.timestamps = Timestamps(self.rows)
        self.tags = TagStore(self)
        self.models = Registry(self.root, self.rows)

    def __reduce__(self) -> tuple[type["Lake"], tuple[Location]]:
        return Lake, (self.root,)

    def __repr__(self) -> str:
        return f"Lake({self.root.uri!r})"

    def log(self, table: Table) -> Log:
        return self._logs[table.name]

    def erased(self) -> Erased:
        return Erased.of(self.rows.read(ERASURES))

    def _refuse_erased(self, rows: Iterable[Row]) -> None:
        """Asked inside each commit. An erasure bans first and then fences every table, so none slips by."""
        self.erased().refuse(rows)

    def sql(
        self, query: str, parameters: Sequence[Any] = (), versions: Mapping[str, int] | None = None
    ) -> pa.Table:
        """Run a DuckDB query. `parameters` fill each `?`; `versions` reads tables as they once were."""
        from surglake.lake.sql import run_query

        return run_query(self._as_of(versions) if versions else self, query, parameters)

    def _as_of(self, versions: Mapping[str, int]) -> "Lake":
        if unknown := set(versions) - set(TABLES):
            raise UsageError(f"There is no table {unknown.pop()!r} (tables: {', '.join(TABLES)})")
        past = Lake(self.root)
        past._logs |= {name: PastLog(self.root, TABLES[name], version) for name, version in versions.items()}
        return past

    def datasets(self) -> list[Dataset]:
        """Every dataset, each with its `phases`, `tools` and `classes`."""
        return list(datasets_in(self.rows.read(DATASETS)).values())

    def dataset(self, name: str | None = None) -> Dataset:
        """The named dataset, or the only one."""
        known = {dataset.dataset: dataset for dataset in self.datasets()}
        if not known:
            raise UsageError(f"{self.root} holds no dataset: load one with `surglake ingest PATH`")
        if name is None and len(known) == 1:
            return next(iter(known.values()))
        if name not in known:
            problem = "Give the option `dataset`" if name is None else f"There is no dataset {name!r}"
            raise UsageError(f"{problem} (datasets: {', '.join(known)})")
        return known[name]

    def videos(
        self, dataset: str | None = None, split: str | None = None, status: str | None = "ready"
    ) -> list[Video]:
        """The rows of the `videos` table, in order of dataset and id. None stands for any."""
        rows = self.rows.read(VIDEOS, dataset=dataset, split=split, status=status)
        ordered = rows.sort_by([("dataset", "ascending"), ("video_id", "ascending")])
        return [Video(**row) for row in ordered.to_pylist(maps_as_pydicts="strict")]

    def arrays(
        self, dataset: str | None = None, *, split: str | None = None, backbone: str | None = None
    ) -> dict[str, VideoArrays]:
        """Read features and labels into memory.

        Args:
            dataset: Needed if the lake holds several.
            split: `train`, `val` or `test`. By default, every video.
            backbone: Whose features: a backbone, or `imported`. Needed if the dataset has several kinds.

        Returns:
            By video id, its `features`, `phases` and `times_s`.
        """
        return {video: rows.arrays() for video, rows in feature_rows(self, dataset, split, backbone).items()}

    def save_videos(self, videos: Sequence[Video]) -> None:
        self.rows.replace(VIDEOS, [asdict(video) for video in videos])

    def current(self, table: SampleTable, dataset: str, maker: str | None = None) -> dict[str, Stored]:
        """By video id: the rows of ready videos that are not stale."""
        return fresh(
            self.samples.index(table, dataset, maker), expected_fingerprints(self, table, dataset, maker)
        )

    def frames(self, dataset: str) -> dict[str, Stored]:
        return self.current(FRAMES, dataset)

    def table_versions(self, *tables: Table) -> dict[str, int]:
        versions = {table.name: self.log(table).version() for table in tables}
        return {name: version for name, version in versions.items() if version is not None}

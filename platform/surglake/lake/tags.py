"""Tool tags: which tools one frame shows. A tag says nothing of any other moment."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from surglake.lake.datasets import datasets_in
from surglake.lake.rows import Key, Row, Rows
from surglake_schemas.errors import UsageError
from surglake_schemas.records import Dataset, Tag, Video
from surglake_schemas.tables import DATASETS, TOOL_LABELS, TOOL_TAGS, VIDEOS

if TYPE_CHECKING:
    from surglake.lake import Lake

NEAR_S = 0.5
"""A tag may stand this far from its sample. Any further, and a tool may have come or gone."""
Cell = tuple[float, str]
"""A time and a tool."""
_MOST_NAME_LETTERS = 200


@dataclass
class Loaded:
    """What a load did, in frames."""

    changed: dict[str, int] = field(default_factory=dict)
    """By video: those that are new, different or gone."""
    overwritten: int = 0
    removed: int = 0
    kept: int = 0
    """The sheet differs from a tag that was saved or imported, and that one stays."""


def read_tags(rows: Rows, dataset: str, video_id: str | None = None) -> dict[str, tuple[Tag, ...]]:
    columns = rows.read(TOOL_TAGS, dataset=dataset, video_id=video_id).select(["video_id", *Tag._fields])
    found = defaultdict(list)
    for video, *tag in zip(*columns.to_pydict().values(), strict=True):
        found[video].append(Tag(*tag))
    return {video: tuple(sorted(tags)) for video, tags in found.items()}


class TagStore:
    def __init__(self, lake: "Lake") -> None:
        self._lake, self._rows = lake, lake.rows

    def read(self, dataset: str, video_id: str | None = None) -> dict[str, tuple[Tag, ...]]:
        """By video id, in order of time. Videos with no tags are left out."""
        return read_tags(self._rows, dataset, video_id)

    def count(self, dataset: str) -> dict[str, int]:
        """By video id: how many of its frames are tagged."""
        rows = self._rows.read(TOOL_TAGS, dataset=dataset)
        counts = rows.group_by("video_id", use_threads=False).aggregate([("time_s", "count_distinct")])
        return dict(zip(*(counts[c].to_pylist() for c in ("video_id", "time_s_count_distinct")), strict=True))

    def save(
        self, dataset: str, video_id: str, time_s: float, tools: Mapping[str, bool], author: str
    ) -> None:
        """Replace all that is said of one frame. A tool that is left out is unknown, so `{}` untags it."""
        found = self._rows.read(VIDEOS, dataset=dataset, video_id=video_id, status="ready").to_pylist()
        if not found:
            raise UsageError(f"{dataset!r} has no video {video_id!r}")
        [sample_s] = self.nearest_samples(Video(**found[0]), np.array([time_s])).tolist()
        if np.isnan(sample_s):
            raise UsageError(f"{video_id} has no sampled frame within {NEAR_S:g} s of {time_s:g} s")
        names = _spelt(tools, known := self._lake.dataset(dataset).tools)
        if unknown := [name for name in names.values() if name not in known]:
            raise UsageError(f"{dataset!r} has no tool {unknown[0]!r} (tools: {', '.join(known) or 'none'})")
        said = {(sample_s, names[tool]): bool(present) for tool, present in tools.items()}

        def edit(_: str, old: dict[Cell, Row]) -> dict[Cell, Row]:
            others = {cell: row for cell, row in old.items() if cell[0] != sample_s}
            if {cell: row["present"] for cell, row in old.items() if cell not in others} == said:
                return old
            return others | {cell: _row(present, "person", author) for cell, present in said.items()}

        self._edit(dataset, [video_id], edit)

    def load(
        self,
        dataset: str,
        tags: Mapping[str, Sequence[Tag]],
        author: str,
        folder_key: str | None = None,
        is_whole_folder: bool = False,
        dry_run: bool = False,
    ) -> Loaded:
        """Add tags from sheets, by video id and at the times of samples.

        Those of an ingested folder give way to any that were saved or imported, and a whole folder takes away
        those that it once gave and no longer does.
        """
        frames: dict[str, dict[str, set[float]]] = {}

        def edit(video_id: str, old: dict[Cell, Row]) -> dict[Cell, Row]:
            said = {(tag.time_s, tag.tool): tag.present for tag in tags.get(video_id, ())}
            new = dict(old)
            fate = frames[video_id] = defaultdict(set)
            for cell in old.keys() - said.keys():
                if is_whole_folder and old[cell]["source_key"] == folder_key:
                    fate["removed"].add(cell[0])
                    del new[cell]
            for cell, present in said.items():
                if cell in old and old[cell]["present"] == present:
                    continue
                if cell in old and folder_key and not old[cell]["source_key"]:
                    fate["kept"].add(cell[0])
                else:
                    fate["overwritten" if cell in old else "added"].add(cell[0])
                    new[cell] = _row(present, "file", author, folder_key)
            return new

        self._edit(dataset, {*tags, *(self.count(dataset) if is_whole_folder else ())}, edit, dry_run)
        changed = {v: len(f["added"] | f["overwritten"] | f["removed"]) for v, f in frames.items()}
        return Loaded(
            {video_id: count for video_id, count in changed.items() if count},
            *(
                sum(len(fate[what]) for fate in frames.values())
                for what in ("overwritten", "removed", "kept")
            ),
        )

    def forget(self, dataset: str, video_ids: Iterable[str]) -> None:
        self._rows.delete(TOOL_TAGS, TOOL_TAGS.keys, [(dataset, video_id) for video_id in video_ids])

    def nearest_samples(self, video: Video, times_s: np.ndarray) -> np.ndarray:
        """The time of the sample that a tag at each time is of; NaN where there is none."""
        if video.fps:
            grid = np.arange(video.frame_count) / video.fps
        else:
            frames = self._lake.frames(video.dataset).get(video.video_id)
            grid = frames.read(["time_s"])["time_s"].to_numpy() if frames else np.zeros(0)
        if not len(grid):
            return np.full(len(times_s), np.nan)
        nearest = grid[np.searchsorted((grid[1:] + grid[:-1]) / 2, times_s)]
        return np.where(np.abs(nearest - times_s) <= NEAR_S + 1e-6, nearest, np.nan)

    def name_tools(self, dataset: str, names: Sequence[str], keep_others: bool = False) -> list[str]:
        """Returns the dataset's tools. One that `names` leaves out goes, unless a label or a tag uses it."""

        def change(old: Dataset) -> list[str]:
            wanted = _spelt(names, old.tools).values()
            stay = {*wanted, *(old.tools if keep_others else self._in_use(dataset))}
            return list(dict.fromkeys([*(tool for tool in old.tools if tool in stay), *wanted]))

        return self._change_tools(dataset, change)

    def rename_tool(self, dataset: str, old_name: str, new_name: str) -> list[str]:
        """Mend a name that only tags use. Returns the dataset's tools."""
        tools = self._lake.dataset(dataset).tools
        if old_name not in tools:
            raise UsageError(f"{dataset!r} has no tool {old_name!r} (tools: {', '.join(tools) or 'none'})")
        others = [tool for tool in tools if tool != old_name]
        if (new_name := _spelt([new_name], others)[new_name]) in others:
            raise UsageError(f"{dataset!r} already has a tool {new_name!r}")
        given = self._rows.read(TOOL_TAGS, dataset=dataset, tool=old_name)["source_key"].drop_null()
        if len(given) or len(self._rows.read(TOOL_LABELS, dataset=dataset, tool=old_name)):
            raise UsageError(f"{old_name!r} comes from label files: rename it there, and ingest them again")
        self._rows.update(
            TOOL_TAGS,
            lambda row: (
                {**row, "tool": new_name} if (row["dataset"], row["tool"]) == (dataset, old_name) else row
            ),
        )
        return self._change_tools(dataset, lambda old: [new_name if t == old_name else t for t in old.tools])

    def _in_use(self, dataset: str) -> set[str]:
        tables = (self._rows.read(table, dataset=dataset) for table in (TOOL_LABELS, TOOL_TAGS))
        return {tool for rows in tables for tool in rows["tool"].unique().to_pylist()}

    def _change_tools(self, dataset: str, change: Callable[[Dataset], list[str]]) -> list[str]:
        def decide(datasets: pa.Table) -> tuple[list[Row], list[Key]]:
            old = datasets_in(datasets)[dataset]
            new = replace(old, tools=change(old))
            return [] if new == old else [asdict(new)], []

        if change(known := self._lake.dataset(dataset)) != known.tools:
            self._rows.transact(DATASETS, decide)
        return self._lake.dataset(dataset).tools

    def _edit(
        self,
        dataset: str,
        video_ids: Iterable[str],
        edit: Callable[[str, dict[Cell, Row]], dict[Cell, Row]],
        dry_run: bool = False,
    ) -> None:
        """`edit` gives a video's rows from those that it has. It runs again if another writer came first."""
        wanted = list(video_ids)

        def decide(current: pa.Table) -> tuple[list[Row], list[Key]]:
            old: dict[str, dict[Cell, Row]] = {video_id: {} for video_id in wanted}
            ours = (pc.field("dataset") == dataset) & pc.field("video_id").isin(pa.array(wanted, pa.string()))
            for row in current.filter(ours).to_pylist():
                old[row["video_id"]][row["time_s"], row["tool"]] = row
            new = {v: rows for v in wanted if (rows := edit(v, old[v])) != old[v]}
            return [
                {**row, "dataset": dataset, "video_id": video_id, "time_s": time_s, "tool": tool}
                for video_id, rows in new.items()
                for (time_s, tool), row in sorted(rows.items())
            ], [(dataset, video_id) for video_id in new]

        if any(decide(self._rows.read(TOOL_TAGS))) and not dry_run:
            self._rows.transact(TOOL_TAGS, decide)


def _row(present: bool, origin: str, author: str, source_key: str | None = None) -> dict[str, Any]:
    provenance = {"origin": origin, "author": author, "labelled_at": datetime.now(UTC)}
    return {"present": present, **provenance, "source_key": source_key}


def _spelt(names: Iterable[str], known: Sequence[str]) -> dict[str, str]:
    """Each name as the dataset spells it or, if it is new, as it was first written."""
    # The readers are slow to import.
    from surglake.readers.names import fold, tidy
    from surglake.readers.vocabulary import MAX_NAMES

    spellings = {fold(name): name for name in known}
    spelt = {name: spellings.setdefault(fold(name), tidy(name)) for name in names}
    if not all(0 < len(name) <= _MOST_NAME_LETTERS for name in spelt.values()):
        raise UsageError(f"A tool needs a name, of at most {_MOST_NAME_LETTERS} letters")
    if len(spellings) > MAX_NAMES:
        raise UsageError(f"A dataset can have at most {MAX_NAMES} tools")
    return spelt

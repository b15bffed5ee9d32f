"""Versioned labels. The label tables hold each video's current version, and `label_history` the rest."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from itertools import pairwise
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from surglake.lake.rows import Key, Row, Rows
from surglake_schemas.errors import SurglakeError, UsageError
from surglake_schemas.records import Interval, Labels
from surglake_schemas.tables import DATASETS, LABEL_HISTORY, PHASE_LABELS, TOOL_LABELS, TOOL_SPANS, Table

_PARTS = {"phases": (PHASE_LABELS, "phase"), "tools": (TOOL_LABELS, "tool"), "tool_spans": (TOOL_SPANS, "")}
"""For each field of `Labels`: its table, and the column that holds an interval's name."""


class LabelConflict(SurglakeError):
    """Someone else saved a newer version first."""


class LabelStore:
    def __init__(self, rows: Rows) -> None:
        self._rows = rows

    def read(self, dataset: str, video_id: str | None = None) -> dict[str, Labels]:
        """By video id. Videos with no labels are left out."""
        found: dict[str, dict[str, list[Interval]]] = defaultdict(lambda: defaultdict(list))
        for part, (table, name_column) in _PARTS.items():
            rows = self._rows.read(table, dataset=dataset, video_id=video_id)
            names: Any = rows[name_column].to_pylist() if name_column else [""] * len(rows)
            ids, starts, ends, origins = (
                rows[c].to_pylist() for c in ("video_id", "start_s", "end_s", "origin")
            )
            for video, *interval in zip(ids, starts, ends, names, origins, strict=True):
                found[video][part].append(Interval(*interval))
        return {
            video: Labels(**{part: tuple(sorted(intervals)) for part, intervals in parts.items()})
            for video, parts in found.items()
        }

    def version(self, dataset: str, video_id: str) -> int:
        """Of the current phase labels; 0 if there are none."""
        return (
            pc.max(self._rows.read(PHASE_LABELS, dataset=dataset, video_id=video_id)["label_version"]).as_py()
            or 0
        )

    def ingest(self, dataset: str, labels: Mapping[str, Labels]) -> list[str]:
        """Store labels read from files. Returns the videos whose corrected phases were kept instead."""
        corrected = []
        for part, (table, _) in _PARTS.items():
            new = {video_id: getattr(video_labels, part) for video_id, video_labels in labels.items()}
            if any(new.values()) or len(self._rows.read(table, dataset=dataset)):
                corrected += self._save(part, dataset, new, "ingest", base_version=None)
        return corrected

    def correct(
        self, dataset: str, video_id: str, phases: Sequence[Interval], author: str, base_version: int
    ) -> int:
        """Save an edit of version `base_version`, and return the new version. Origin `model` is kept."""
        edited = sorted(i if i.origin == "model" else i._replace(origin="person") for i in phases)
        if not edited:
            raise UsageError("A correction needs at least one labelled segment")
        if not all(0 <= i.start_s < i.end_s for i in edited):
            raise UsageError("Every segment must start at 0 s or later, and end after it starts")
        for earlier, later in pairwise(edited):
            if later.start_s < earlier.end_s:
                raise UsageError(f"{earlier.name!r} and {later.name!r} overlap at {later.start_s:g} s")

        def add_phases(datasets: pa.Table) -> tuple[list[Row], list[Key]]:
            rows = datasets.filter(pc.equal(datasets["dataset"], dataset)).to_pylist()
            names = [interval.name for interval in edited]
            grown: list[Row] = [
                {**row, "phases": list(dict.fromkeys([*row["phases"], *names]))} for row in rows
            ]
            return (grown if grown != rows else []), []

        self._rows.transact(DATASETS, add_phases)
        self._save("phases", dataset, {video_id: edited}, author, base_version)
        return self.version(dataset, video_id)

    def _save(
        self,
        part: str,
        dataset: str,
        new: Mapping[str, Sequence[Interval]],
        author: str,
        base_version: int | None,
    ) -> list[str]:
        table, name_column = _PARTS[part]
        kept: list[str] = []

        def decide(current: pa.Table) -> tuple[list[Row], list[Key]]:
            kept.clear()
            old = _by_video(current, dataset, list(new))
            past = _by_video(self._rows.read(LABEL_HISTORY, kind=table.name), dataset, list(new))
            rows: list[Row] = []
            replaced = []
            for video_id, intervals in new.items():
                before = old[video_id]
                version = before[0]["label_version"] if before else 0
                if base_version is None:
                    if any(row["origin"] != "file" for row in before):
                        kept.append(video_id)
                        continue
                    held = [Interval(r["start_s"], r["end_s"], r.get(name_column, "")) for r in before]
                    if sorted(held) == sorted(intervals):
                        continue
                elif base_version != version:
                    by = f" by {before[0]['author']}" if before else ""
                    raise LabelConflict(
                        f"Version {version} was saved{by} after version {base_version}: reload it"
                    )
                stamp = {
                    "dataset": dataset,
                    "video_id": video_id,
                    "label_version": max([version, *(row["label_version"] for row in past[video_id])]) + 1,
                    "author": author,
                    "labelled_at": datetime.now(UTC),
                }
                rows += [{**stamp, **i._asdict(), name_column: i.name} for i in intervals]
                replaced.append(video_id)
            # History comes first: a crash in between leaves a copy there, and loses nothing.
            self._archive(table, name_column, dataset, {v: old[v] for v in replaced if old[v]})
            return rows, [(dataset, video_id) for video_id in replaced]

        self._rows.transact(table, decide)
        return kept

    def _archive(
        self, table: Table, name_column: str, dataset: str, old: Mapping[str, list[dict[str, Any]]]
    ) -> None:
        def decide(history: pa.Table) -> tuple[list[Row], list[Key]]:
            past = _by_video(history, dataset, list(old))
            rows: list[Row] = []
            for video_id, before in old.items():
                version = (table.name, before[0]["label_version"])
                rows += [row for row in past[video_id] if (row["kind"], row["label_version"]) != version]
                rows += [{**row, "kind": table.name, "name": row.get(name_column)} for row in before]
            return rows, []

        if old:
            self._rows.transact(LABEL_HISTORY, decide)


def _by_video(rows: pa.Table, dataset: str, video_ids: list[str]) -> dict[str, list[dict[str, Any]]]:
    wanted = pc.and_(
        pc.equal(rows["dataset"], dataset), pc.is_in(rows["video_id"], pa.array(video_ids, pa.string()))
    )
    grouped = defaultdict(list)
    for row in rows.filter(wanted).to_pylist():
        grouped[row["video_id"]].append(row)
    return grouped

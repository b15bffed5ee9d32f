"""Finished videos into the tables, a batch at a time: samples, then labels, then the `videos` rows."""

import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, replace
from datetime import UTC, datetime
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from surglake.ingestion.examination import MAKERS, Plan
from surglake.ingestion.planning import Planning, erased_hashes
from surglake.ingestion.tasks import Outcome
from surglake.lake.rows import Key, Row
from surglake_schemas.records import Labels, Video
from surglake_schemas.tables import FEATURES, FRAMES, MASKS, TABLES, VIDEOS, SampleTable

_WITHHELD = "ingest printed the details, which name files and so are not stored"
_MIN_INTERVAL_S = 1.0
_WORK_PER_COMMIT = 10
"""Commits take at most a tenth of the time."""


class Committer:
    def __init__(self, planning: Planning) -> None:
        self._planning, self._lake, self._report = planning, planning.lake, planning.report
        self._finished: list[tuple[Plan, list[Outcome]]] = []
        self._due = time.monotonic() + _MIN_INTERVAL_S

    def add(self, plan: Plan, outcomes: Sequence[Outcome] = ()) -> None:
        """Take a video whose tasks have all ended, well or badly."""
        if errors := sorted({outcome.error for outcome in outcomes if outcome.error}):
            plan.fail(errors[0])
        warnings = sorted(warning for outcome in outcomes for warning in outcome.warnings)
        plan.video = replace(plan.video, warnings=plan.video.warnings + warnings)
        self._finished.append((plan, list(outcomes)))

    def flush_if_due(self) -> None:
        if self._finished and (started := time.monotonic()) >= self._due:
            self.flush()
            self._due = time.monotonic() + max(
                _MIN_INTERVAL_S, _WORK_PER_COMMIT * (time.monotonic() - started)
            )

    def flush(self) -> None:
        finished, self._finished = self._finished, []
        erased = erased_hashes(self._lake)  # An erasure may have come in since the plan was made.
        plans, files = [], defaultdict(list)
        for plan, outcomes in finished:
            is_erased = plan.video.content_hash in erased
            for table, file in ((outcome.slot.table, outcome.file) for outcome in outcomes if outcome.file):
                if is_erased or plan.video.status != "ready":
                    (self._lake.root / table.name / file.path).delete()
                else:
                    files[table].append(file)
            if is_erased:
                self._report.erased.append(plan.video.video_id)
            elif self._account(plan, has_new_samples=bool(outcomes or plan.tasks)):
                plans.append(plan)
        if self._report.dry_run or not plans:
            return
        dataset = self._report.dataset
        for table in (FRAMES, MASKS, FEATURES):
            self._lake.samples.commit(table, files[table])
            dropped = [plan.video.video_id for plan in plans if table in plan.dropped]
            self._lake.samples.remove(table, dataset, dropped, MAKERS[table.name])
        self._report.frames_written += sum(file.rows for file in files[FRAMES])
        labels = {plan.video.video_id: plan.labels for plan in plans if plan.labels is not None}
        for video_id in self._lake.labels.ingest(dataset, labels):
            self._report.warnings.append(
                f"{video_id}: its corrected phases were kept in place of those in the files"
            )
        self._save_rows([plan.video for plan in plans])

    @cached_property
    def _stored_labels(self) -> dict[str, Labels]:
        return self._lake.labels.read(self._report.dataset)

    def _account(self, plan: Plan, has_new_samples: bool) -> bool:
        """Enter the video in the report. False if the lake already says all there is to say."""
        video, report = plan.video, self._report
        row = self._planning.stored.get(video.video_id)
        plan.video = self._without_file_names(video)
        looks_same = is_same = False
        if row is not None:
            old_labels = plan.labels and self._stored_labels.get(video.video_id, Labels())
            if plan.labels == Labels() != old_labels:
                report.warnings.append(f"{video.video_id}: the label files no longer label it")
            if plan.labels == old_labels and not has_new_samples and not plan.dropped:
                # Another setting with the same result changes only the hash.
                looks_same = (
                    replace(plan.video, ingested_at=row.ingested_at, label_hash=row.label_hash) == row
                )
                is_same = looks_same and video.label_hash == row.label_hash
        if video.status != "ready":
            report.failed[video.video_id] = video.error or ""
        elif row is None or row.status != "ready":
            report.added.append(video.video_id)
        else:
            (report.unchanged if looks_same else report.updated).append(video.video_id)
        if not is_same or report.dry_run:
            report.warnings += [f"{video.video_id}: {warning}" for warning in video.warnings]
        return not is_same

    def _without_file_names(self, video: Video) -> Video:
        if not self._planning.collection.recordings[video.video_id].has_neutral_id:
            return video
        return replace(video, error=video.error and _WITHHELD, warnings=[_WITHHELD] * len(video.warnings))

    def _save_rows(self, videos: list[Video]) -> None:
        """Another ingest may have saved some of these since the plan was made. Its splits and ids stand."""
        planning, dataset = self._planning, self._report.dataset
        old_ids = [
            planning.renamed[v.video_id]
            for v in videos
            if v.video_id in planning.renamed and v.status == "ready"
        ]
        copies: dict[str, str] = {}

        def decide(current: pa.Table) -> tuple[list[Row], list[Key]]:
            copies.clear()
            columns = ["video_id", "status", "split", "patient", "content_hash"]
            ours = current.filter(pc.equal(current["dataset"], dataset)).select(columns).to_pylist()
            rivals = [row for row in ours if row["status"] == "ready" and _is_new(row, planning)]
            owners = {row["content_hash"]: row["video_id"] for row in rivals}
            splits = {("video", r["video_id"]): r["split"] for r in rivals}
            splits |= {("patient", r["patient"]): r["split"] for r in rivals if r["patient"]}
            rows: list[Row] = []
            for video in videos:
                owner = owners.get(video.content_hash, video.video_id)
                if video.status == "ready" and owner != video.video_id:
                    copies[video.video_id] = f"it is a copy of {owner}"
                    video = replace(
                        video, status="failed", error=copies[video.video_id], fingerprint=None, split=None
                    )
                elif planning.collection.recordings[video.video_id].split is None:
                    taken = splits.get(("video", video.video_id)) or splits.get(("patient", video.patient))
                    video = replace(video, split=taken or video.split)
                rows.append(asdict(replace(video, ingested_at=datetime.now(UTC))))
            return rows, [(dataset, video_id) for video_id in old_ids]

        self._lake.rows.transact(VIDEOS, decide)
        self._remove([*old_ids, *copies])
        self._report.failed |= copies
        for listed in (self._report.added, self._report.updated):
            listed[:] = [video_id for video_id in listed if video_id not in copies]
        self._report.warnings += [
            f"{new} replaces {old}, which was the same video. Earlier table versions still hold the old id"
            for new, old in planning.renamed.items()
            if old in old_ids
        ]

    def _remove(self, video_ids: list[str]) -> None:
        dataset = self._report.dataset
        for table in TABLES.values() if video_ids else ():
            if isinstance(table, SampleTable):
                self._lake.samples.remove(table, dataset, video_ids)
            elif table.keys == VIDEOS.keys and table is not VIDEOS and len(self._lake.rows.read(table)):
                self._lake.rows.replace(table, [], [(dataset, video_id) for video_id in video_ids])


def _is_new(row: Row, planning: Planning) -> bool:
    seen = planning.stored.get(row["video_id"])
    return seen is None or (seen.status, seen.content_hash, seen.split) != (
        row["status"],
        row["content_hash"],
        row["split"],
    )

"""Finished videos into the tables, a batch at a time: samples, then labels, then the `videos` rows."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, replace
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from tenacity import retry, retry_if_exception_type, stop_after_attempt

from surglake.ingestion.examination import MAKERS, VideoPlan
from surglake.ingestion.planning import Planning
from surglake.ingestion.renaming import carry_over, remove_videos
from surglake.ingestion.report import Verdict
from surglake.lake.mentions import of_erased
from surglake.lake.reports import delete_reports
from surglake.lake.rows import Key, Row
from surglake.readers.names import fold
from surglake.scheduling import WriteResult
from surglake_schemas.errors import ErasedError
from surglake_schemas.records import Interval, Labels, Video, patient_key
from surglake_schemas.tables import FEATURES, FRAMES, MASKS, PREDICTIONS, VIDEOS

_WITHHELD = "ingest printed the details, which name files and so are not stored"
_BOOKKEEPING: dict[str, Any] = dict.fromkeys(
    ("label_hash", "part_hashes", "source_key", "phases_key", "tools_key", "split_chosen")
)
"""A video whose row changes only in these is reported as unchanged."""
Finished = tuple[VideoPlan, list[WriteResult]]


class Committer:
    def __init__(self, planning: Planning) -> None:
        self._planning, self._lake, self._report = planning, planning.lake, planning.report
        self._dataset = planning.report.dataset
        self._finished: list[Finished] = []
        self._saved: set[str] = set()
        self._erased_names = of_erased(planning.erased)

    def add(self, plan: VideoPlan, outcomes: Sequence[WriteResult] = ()) -> None:
        """Take a video whose tasks have all ended, well or badly. It may come again with another split."""
        if errors := sorted({outcome.error for outcome in outcomes if outcome.error}):
            plan.fail(errors[0])
        warnings = sorted(warning for outcome in outcomes for warning in outcome.warnings)
        plan.video = replace(plan.video, warnings=plan.video.warnings + warnings)
        self._finished.append((plan, list(outcomes)))

    def flush(self) -> None:
        finished, self._finished = self._finished, []
        changed = [(plan, outcomes) for plan, outcomes in finished if self._account(plan)]
        if changed and not self._report.dry_run:
            self._commit(changed)

    @retry(retry=retry_if_exception_type(ErasedError), stop=stop_after_attempt(3), reraise=True)
    def _commit(self, finished: list[Finished]) -> None:
        lake, dataset = self._lake, self._dataset
        erased = lake.erased()  # An erasure may have come in since the plan was made.
        plans, files = [], defaultdict(list)
        for plan, outcomes in finished:
            if is_erased := erased.covers(vars(plan.video)) or bool(plan.video.hashes & erased.digests):
                self._report.note(plan.video.video_id, "erased")
            else:
                plans.append(plan)
            for table, file in ((outcome.slot.table, outcome.file) for outcome in outcomes if outcome.file):
                if is_erased or plan.video.status != "ready":
                    (lake.root / table.name / file.path).delete()
                else:
                    files[table].append(file)
        for table in (FRAMES, MASKS, FEATURES):
            lake.samples.commit(table, files[table])
            dropped = [plan.video.video_id for plan in plans if table in plan.dropped]
            lake.samples.remove(table, dataset, dropped, MAKERS[table.name])
        ready = [plan for plan in plans if plan.video.status == "ready"]
        self._drop_predictions([plan.video for plan in ready])
        replaced = self._take_over(ready)
        self._save_labels(ready)
        copies = self._save_rows([self._as_stored(plan.video) for plan in plans], replaced)
        remove_videos(lake, dataset, [*replaced, *copies], keep_rows=True)
        self._report.frames_written += sum(file.rows for file in files[FRAMES])

    def _drop_predictions(self, videos: list[Video]) -> None:
        """Of other footage than the id has now, since even stale ones say which frames to hide."""
        stored = self._planning.stored
        changed = [v.video_id for v in videos if stored.get(v.video_id, v).content_hash != v.content_hash]
        self._lake.samples.remove(PREDICTIONS, self._dataset, changed)

    def _take_over(self, plans: list[VideoPlan]) -> list[str]:
        """Move what is stored under their earlier ids. Returns those ids."""
        planning, new_ids, replaced = self._planning, {}, []
        for video_id in (plan.video.video_id for plan in plans if plan.video.video_id not in self._saved):
            for old in planning.replaced.get(video_id, ()):
                replaced.append(old.video_id)
                is_renamed = old is planning.before(video_id)
                if is_renamed:
                    new_ids[old.video_id] = video_id
                what = "the same video" if is_renamed else "the same files"
                self._report.warn(
                    video_id,
                    f"it replaces {old.video_id}, which was {what}. Old table versions still hold that id",
                )
        carry_over(self._lake, self._dataset, new_ids)
        if replaced:
            delete_reports(self._lake.root, self._dataset)
        return replaced

    def _save_labels(self, plans: list[VideoPlan]) -> None:
        store = self._lake.labels
        if others := [plan.video.video_id for plan in plans if plan.is_another_surgery]:
            store.start_afresh(self._dataset, others)
            self._lake.tags.forget(self._dataset, others)
        labels = {plan.video.video_id: plan.labels for plan in plans if plan.labels is not None}
        leave = {plan.video.video_id: plan.labels_left for plan in plans}
        for video_id in store.ingest(self._dataset, labels, leave):
            self._report.warn(video_id, "its corrected phases were kept in place of those in the files")
        own = {plan.video.video_id: plan.annotators for plan in plans if plan.labels and plan.annotators}
        for video_id, names in self._lake.annotators.load(self._dataset, own).items():
            self._report.warn(video_id, f"what {', '.join(names)} saved here was kept in place of the files'")

    @cached_property
    def _file_labels(self) -> dict[str, Labels]:
        return self._lake.labels.from_files(self._dataset)

    def _account(self, plan: VideoPlan) -> bool:
        """Enter the video in the report. False if the lake already says all there is to say."""
        video, report = plan.video, self._report
        row = self._planning.stored.get(video.video_id)
        looks_same = is_same = False
        if row is not None and self._keeps_labels(plan, row) and not plan.tasks and not plan.dropped:
            new = replace(self._as_stored(video), ingested_at=row.ingested_at)
            is_same = new == row and video.video_id not in self._planning.replaced
            looks_same = is_same or replace(new, **_BOOKKEEPING) == replace(row, **_BOOKKEEPING)
        verdict: Verdict = "unchanged" if looks_same else "updated"
        if video.status != "ready":
            report.fail(video.video_id, video.error or "")
        else:
            report.note(video.video_id, "added" if row is None or row.status != "ready" else verdict)
        if not looks_same or report.dry_run:
            for warning in video.warnings:
                report.warn(video.video_id, warning)
        return not is_same or video.video_id in self._saved

    def _keeps_labels(self, plan: VideoPlan, row: Video) -> bool:
        if plan.labels is None:
            return True
        old = self._file_labels.get(row.video_id, Labels())
        new = replace(plan.labels, **{part: getattr(old, part) for part in plan.labels_left})
        if (old.phases and not new.phases and not plan.annotators) or (old.tool_spans and not new.tool_spans):
            self._report.warn(row.video_id, "the label files no longer label it")
        held = {fold(name): own for name, own in self._annotators.get(row.video_id, {}).items()}
        return new == old and all(held.get(fold(name)) == own for name, own in plan.annotators.items())

    @cached_property
    def _annotators(self) -> dict[str, dict[str, tuple[Interval, ...]]]:
        return self._lake.annotators.read(self._dataset)

    def _as_stored(self, video: Video) -> Video:
        """Without the names of files that have neutral ids, or of videos that were erased."""
        if not video.error and not video.warnings:
            return video
        if self._planning.collection.recordings[video.video_id].has_neutral_id:
            return replace(video, error=video.error and _WITHHELD, warnings=[_WITHHELD] * len(video.warnings))
        return Video(**self._erased_names.replaced_in(vars(video)))

    def _save_rows(self, videos: list[Video], replaced: list[str]) -> list[str]:
        """Another ingest may have saved some of these since the plan was made. Its splits and ids stand.

        Returns the videos that it has loaded under other ids.
        """
        planning, dataset = self._planning, self._dataset
        copies: dict[str, str] = {}

        def decide(current: pa.Table) -> tuple[list[Row], list[Key]]:
            copies.clear()
            columns = ["video_id", "status", "split", "split_chosen", "patient", "content_hash"]
            ours = current.filter(pc.equal(current["dataset"], dataset)).select(columns).to_pylist()
            rivals = [row for row in ours if row["status"] == "ready" and self._is_rival(row)]
            owners = {row["content_hash"]: row["video_id"] for row in rivals}
            splits = {("video", r["video_id"]): r["split"] for r in rivals}
            splits |= {("patient", patient_key(r["patient"])): r["split"] for r in rivals if r["patient"]}
            chosen = {row["video_id"]: row["split"] for row in rivals if row["split_chosen"]}
            rows: list[Row] = []
            for video in videos:
                owner = owners.get(video.content_hash, video.video_id)
                if video.status == "ready" and owner != video.video_id:
                    copies[video.video_id] = f"it is a copy of {owner}"
                    video = replace(
                        video, status="failed", error=copies[video.video_id], fingerprint=None, split=None
                    )
                elif video.video_id in chosen:
                    video = replace(video, split=chosen[video.video_id], split_chosen=True)
                elif planning.collection.recordings[video.video_id].split is None:
                    of_patient = splits.get(("patient", patient_key(video.patient or "")))
                    video = replace(
                        video, split=splits.get(("video", video.video_id)) or of_patient or video.split
                    )
                rows.append(asdict(replace(video, ingested_at=datetime.now(UTC))))
            return rows, [(dataset, video_id) for video_id in replaced]

        self._lake.rows.transact(VIDEOS, decide)
        self._saved.update(video.video_id for video in videos)
        for video_id, why in copies.items():
            self._report.fail(video_id, why)
        return list(copies)

    def _is_rival(self, row: Row) -> bool:
        if row["video_id"] in self._saved:
            return False
        seen = self._planning.stored.get(row["video_id"])
        return seen is None or any(
            getattr(seen, name) != row[name] for name in ("status", "content_hash", "split")
        )

"""Compare a source with the lake. Recordings whose listing and labels are unchanged are not opened."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from surglake.ingestion.copies import find_copies
from surglake.ingestion.examination import Examination, VideoPlan, examine
from surglake.ingestion.hashing import size_prefix
from surglake.ingestion.holdings import Holdings
from surglake.ingestion.origins import Origins, is_gone
from surglake.ingestion.plausibility import misfits
from surglake.ingestion.redacted import loses_redaction
from surglake.ingestion.replacements import check_replacements
from surglake.ingestion.report import IngestReport
from surglake.lake import Lake
from surglake.lake.redactions import read_redactions
from surglake.readers.collection import Collection
from surglake.scheduling import Mapper, map_in_batches
from surglake.storage import Location
from surglake.upkeep.receipts import patient_mark
from surglake.video.hiding import Hiding
from surglake_schemas.records import Video, video_key
from surglake_schemas.settings.ingest import IngestSettings
from surglake_schemas.tables import FRAMES, MASKS


@dataclass
class Planning:
    lake: Lake
    source: Location
    folder: Location
    """`source`, or the folder that holds it if it is one file."""
    collection: Collection
    settings: IngestSettings
    report: IngestReport
    stored: Mapping[str, Video]
    plans: dict[str, VideoPlan] = field(default_factory=dict)
    replaced: dict[str, list[Video]] = field(default_factory=dict)
    """By a new id: the stored videos that it takes the place of."""
    erased: list[str] = field(default_factory=list)

    def run(self, mapper: Mapper) -> None:
        """Plan each recording that may enter the lake, with only the tasks that are not yet done."""
        self._examine(mapper)
        self._leave_out_erased()
        for plan in self.plans.values():
            plan.video = self._described(plan.video)
        refusals = check_replacements(
            self.plans,
            self.collection.recordings,
            self._holdings,
            self._origins,
            self.settings.replace,
            mapper,
        )
        for video_id, why in refusals.items():
            self._refuse(video_id, why)
        self._catch_copies()
        self._keep_redactions()
        for video_id, problem in misfits(self.plans, self.collection.recordings, self.settings).items():
            self._fail(video_id, problem)
        for video_id, plan in self.plans.items():
            plan.video = self._origins.marked(
                plan, self.collection.recordings[video_id], self.before(video_id)
            )

    def before(self, video_id: str) -> Video | None:
        """Its stored row, under this id or an earlier one."""
        content_hash = self.plans[video_id].video.content_hash
        renamed = [old for old in self.replaced.get(video_id, ()) if old.content_hash == content_hash]
        rows = filter(None, [self.stored.get(video_id), *renamed])
        return min(rows, key=lambda row: row.status != "ready", default=None)

    def failures_without_files(self) -> list[str]:
        """A failed video goes with its file, unless someone's corrections would go with it."""
        return [
            video_id
            for video_id, row in self.stored.items()
            if row.status == "failed" and video_id not in self.collection.recordings
            if self._origins.covers(row) and video_id not in self._holdings.corrected
        ]

    @cached_property
    def _origins(self) -> Origins:
        return Origins(self.source, self.folder, self.stored, self.plans)

    @cached_property
    def _has_timestamps(self) -> bool:
        return any(recording.timestamps for recording in self.collection.recordings.values())

    @cached_property
    def _holdings(self) -> Holdings:
        return Holdings(self.lake, self.report.dataset, self.stored)

    @cached_property
    def _redactions(self) -> dict[str, tuple[Hiding, ...]]:
        return read_redactions(self.lake)

    def _examine(self, mapper: Mapper) -> None:
        dataset, recordings, holdings = self.report.dataset, self.collection.recordings, self._holdings
        sizes = Counter(size_prefix(recording.content) for recording in recordings.values())
        hashes = (*self.lake.erased().digests, *(h for row in self.stored.values() for h in row.hashes))
        sizes.update(digest[: digest.find("-") + 1] for digest in hashes)
        redacted: dict[str, dict[str, tuple[Hiding, ...]]] = defaultdict(dict)
        for digest, redactions in self._redactions.items():
            redacted[digest[: digest.find("-") + 1]][digest] = redactions
        plans, waiting = {}, {}
        for video_id, recording in recordings.items():
            row = self.stored.get(video_id)
            skip_hashing = self.report.dry_run and sizes[size_prefix(recording.content)] == 1
            examination = Examination(
                self.lake.root,
                dataset,
                recording,
                self.settings,
                self.collection.classes,
                row,
                skip_hashing,
                redacted[size_prefix(recording.content)],
            )
            if (
                row
                and examination.is_unchanged
                and holdings.has_samples(recording)
                and holdings.has_labels(recording)
            ):
                plans[video_id] = VideoPlan(row)
            else:
                waiting[video_id] = examination
        has_label_files = any(r.phases or r.annotators or r.tools for r in recordings.values())
        for plan in map_in_batches(mapper, examine, list(waiting.values())):
            video_id = plan.video.video_id
            if plan.video.status == "ready":
                self._keep_what_is_done(plan, waiting[video_id], has_label_files)
            elif plan.adds_to_stored:  # The stored video is not at fault, and stays as it is.
                self.report.fail(video_id, plan.video.error or "")
                continue
            plans[video_id] = plan
        self.plans.update((video_id, plans[video_id]) for video_id in recordings if video_id in plans)

    def _keep_what_is_done(self, plan: VideoPlan, examination: Examination, has_label_files: bool) -> None:
        row, held = examination.stored, self._holdings.samples[plan.video.video_id]
        unwanted = held.keys() - {task.slot.table for task in plan.tasks}
        plan.labels_left = self._origins.labels_to_leave(
            examination.recording, row, has_label_files, self._has_timestamps
        )
        if (
            row is None
            or row.content_hash != plan.video.content_hash
            or row.fps not in (None, plan.video.fps)
        ):
            plan.dropped = list(unwanted)
        elif not plan.adds_to_stored:
            if self._origins.is_whole_folder and self._origins.covers(row):
                plan.dropped = list(unwanted & {MASKS})  # Masks that a whole listing did not show are gone.
            is_same = row.status == "ready" and row.label_hash == plan.video.label_hash
            if is_same and self._holdings.has_labels(examination.recording):
                plan.labels = None  # Only the file's time changed, and later labels from elsewhere stand.
        plan.tasks = [
            task
            for task in plan.tasks
            if task.slot.table not in held or held[task.slot.table].fingerprint != task.slot.fingerprint
        ]

    def _leave_out_erased(self) -> None:
        erased = self.lake.erased()
        for video_id, plan in list(self.plans.items()):
            key = video_key(self.report.dataset, video_id)
            has_erased_id = key in (erased.ids if video_id in self.stored else erased.digests)
            patient = self.collection.recordings[video_id].patient
            has_erased_files = bool(plan.video.hashes & erased.digests)
            if has_erased_id and not has_erased_files:
                self.report.warn(
                    video_id, "this id was erased. If the file is another surgery, give it a new id"
                )
            if has_erased_id or has_erased_files:
                self.report.note(video_id, "erased")
                self.erased.append(video_id)
                del self.plans[video_id]
            elif video_id not in self.stored and patient and patient_mark(patient) in erased.digests:
                self.report.warn(video_id, "this patient's other videos were erased: check their consent")

    def _described(self, video: Video) -> Video:
        row, recording = self.stored.get(video.video_id), self.collection.recordings[video.video_id]
        if self.collection.has_video_sheet or recording.metadata or recording.patient or row is None:
            video = replace(
                video, patient=recording.patient, metadata=dict(sorted(recording.metadata.items()))
            )
        else:
            video = replace(video, patient=row.patient, metadata=row.metadata)
        if recording.has_neutral_id:
            return replace(video, source=None)
        is_its_own = recording.videos or recording.stills or video.source is None
        return replace(video, source=recording.source) if is_its_own else video

    def _catch_copies(self) -> None:
        recordings = self.collection.recordings

        def has_left(old: Video, new: Video) -> bool:
            is_same_file = old.source_stamp == new.source_stamp and is_gone(old)
            return old.video_id not in recordings and (self._origins.is_from_here(old) or is_same_file)

        labelled = {v for v in self.plans if recordings[v].is_labelled}.union(
            *self._holdings.labelled.values()
        )
        absent = [row for video_id, row in self.stored.items() if video_id not in self.plans]
        planned = [plan.video for plan in self.plans.values()]
        copies = find_copies(planned, self.stored, absent, labelled, has_left)
        for video_id, original in copies.originals.items():
            twin = recordings.get(original.video_id)
            splits = (twin and twin.split) or original.split, recordings[video_id].split
            leak = f", and the two are in {splits[0]} and {splits[1]}" if len({*splits} - {None}) > 1 else ""
            is_whole = original.content_hash == self.plans[video_id].video.content_hash
            what = "is a copy of" if is_whole else "shares its files with"
            self._fail(video_id, f"it {what} {original.video_id}{leak}")
            if plan := self.plans.get(video_id):
                plan.is_copy, plan.dropped = True, list(self._holdings.samples[video_id])
        for video_id, olds in copies.replaced.items():
            self.replaced[video_id] = olds
            moved = self.before(video_id)
            if lost := [
                o.video_id for o in olds if o is not moved and o.video_id in self._holdings.corrected
            ]:
                self._fail(video_id, f"it would replace {lost[0]}, whose corrected labels would be lost")
            elif moved and moved.video_id != video_id:
                # The label files may still have it under its old name.
                left = self._origins.labels_to_leave(
                    recordings[video_id], moved, False, bool(recordings[video_id].timestamps)
                )
                self.plans[video_id].labels_left = left

    def _keep_redactions(self) -> None:
        for video_id, plan in list(self.plans.items()) if self._redactions else ():
            earlier = [*filter(None, [self.stored.get(video_id)]), *self.replaced.get(video_id, ())]
            if video_id not in self.settings.replace and (
                why := loses_redaction(plan.video, earlier, self._redactions)
            ):
                self._refuse(video_id, why)
            elif plan.video.redactions and any(task.slot.table is FRAMES for task in plan.tasks):
                self.report.warn(video_id, "it was redacted, so its frames are blanked in the same way again")

    def _fail(self, video_id: str, why: str) -> None:
        if self.plans[video_id].adds_to_stored:
            self._refuse(video_id, why)
        else:
            self.plans[video_id].fail(why)

    def _refuse(self, video_id: str, why: str) -> None:
        """Report it, and leave the stored video of that id as it is."""
        self.report.fail(video_id, why)
        del self.plans[video_id]

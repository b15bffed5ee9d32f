"""Compare a source with the lake. Recordings whose listing and labels are unchanged are not opened."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from surglake.ingestion.bundles import Mapper, map_in_bundles
from surglake.ingestion.examination import MAKERS, Examination, Plan, examine
from surglake.ingestion.hashing import size_prefix
from surglake.ingestion.plausibility import misfits
from surglake.ingestion.report import IngestReport
from surglake.ingestion.splits import Member, assign_splits
from surglake.lake import Lake
from surglake.readers.collection import Collection
from surglake.readers.records import Recording
from surglake.storage import Location
from surglake_schemas.records import Video
from surglake_schemas.settings.ingest import IngestSettings
from surglake_schemas.tables import ERASURES, FEATURES, FRAMES, MASKS, SampleTable


def erased_hashes(lake: Lake) -> set[str]:
    return set(lake.rows.read(ERASURES)["content_hash"].to_pylist())


@dataclass
class Planning:
    lake: Lake
    source: Location
    collection: Collection
    settings: IngestSettings
    report: IngestReport
    stored: Mapping[str, Video]
    plans: dict[str, Plan] = field(default_factory=dict)
    renamed: dict[str, str] = field(default_factory=dict)
    """From a new id to the one that the same video had before."""

    def run(self, mapper: Mapper) -> None:
        """Plan each recording that may enter the lake, with only the tasks that are not yet done."""
        erased = erased_hashes(self.lake)
        self._examine(mapper, erased)
        for video_id, plan in list(self.plans.items()):
            if plan.video.content_hash in erased:
                self.report.erased.append(video_id)
                del self.plans[video_id]
            elif clash := self._clash(plan.video):
                self.report.failed[video_id] = clash
                del self.plans[video_id]
            else:
                plan.video = self._described(plan.video, self.collection.recordings[video_id])
        self._catch_copies()
        for video_id, problem in misfits(self.plans, self.collection.recordings, self.settings).items():
            if self.plans[video_id].adds_to_stored:
                self.report.failed[video_id] = problem
                del self.plans[video_id]
            else:
                self.plans[video_id].fail(problem)
        self._split()

    @cached_property
    def _held(self) -> dict[str, dict[SampleTable, str]]:
        """By video: the fingerprint of what each table has from an earlier ingest."""
        held: dict[str, dict[SampleTable, str]] = defaultdict(dict)
        for table in (FRAMES, MASKS, FEATURES):
            for video_id, rows in self.lake.samples.index(
                table, self.report.dataset, MAKERS[table.name]
            ).items():
                held[video_id][table] = rows.fingerprint
        return held

    def _examine(self, mapper: Mapper, erased: set[str]) -> None:
        dataset, recordings = self.report.dataset, self.collection.recordings
        sizes = Counter(size_prefix(recording.content) for recording in recordings.values())
        hashes = (*erased, *(video.content_hash or "" for video in self.stored.values()))
        sizes.update(digest[: digest.find("-") + 1] for digest in hashes)
        plans, waiting = {}, {}
        for video_id, recording in recordings.items():
            row = self.stored.get(video_id)
            skip_hashing = self.report.dry_run and sizes[size_prefix(recording.content)] == 1
            examination = Examination(
                self.lake.root, dataset, recording, self.settings, self.collection.classes, row, skip_hashing
            )
            lacks_frames = (
                row and row.max_short_side_px and self._held[video_id].get(FRAMES) != row.fingerprint
            )
            if row and examination.is_unchanged and not lacks_frames:
                plans[video_id] = Plan(row)
            else:
                waiting[video_id] = examination
        has_labels = any(recording.phases or recording.tools for recording in recordings.values())
        for plan in map_in_bundles(mapper, examine, list(waiting.values())):
            examination = waiting[plan.video.video_id]
            if plan.video.status == "ready":
                self._keep_what_is_done(plan, examination)
                plan.labels = plan.labels if has_labels else None
            elif examination.adds_to_stored:  # The stored video is not at fault, and stays as it is.
                self.report.failed[plan.video.video_id] = plan.video.error or ""
                continue
            plans[plan.video.video_id] = plan
        self.plans = {video_id: plans[video_id] for video_id in recordings if video_id in plans}

    def _keep_what_is_done(self, plan: Plan, examination: Examination) -> None:
        row, held = examination.stored, self._held[plan.video.video_id]
        unwanted = held.keys() - {task.slot.table for task in plan.tasks}
        if (
            row is None
            or row.content_hash != plan.video.content_hash
            or row.fps not in (None, plan.video.fps)
        ):
            plan.dropped = list(unwanted)
        elif examination.recording.has_neutral_id or (
            self._is_from_here(row) and row.source != self.source.uri
        ):
            # The whole of its folder was listed, so masks that were not seen are gone.
            plan.dropped = [] if examination.adds_to_stored else list(unwanted & {MASKS})
        plan.tasks = [task for task in plan.tasks if held.get(task.slot.table) != task.slot.fingerprint]

    def _source(self, recording: Recording) -> str | None:
        if not (content := recording.content):
            return None
        is_file = recording.videos or content == [recording.features]
        return str(content[0].location if is_file else content[0].location.parent)

    def _described(self, video: Video, recording: Recording) -> Video:
        row = self.stored.get(video.video_id)
        if self.collection.has_video_sheet or recording.metadata or recording.patient or row is None:
            video = replace(
                video, patient=recording.patient, metadata=dict(sorted(recording.metadata.items()))
            )
        else:
            video = replace(video, patient=row.patient, metadata=row.metadata)
        if recording.has_neutral_id:
            return replace(video, source=None)
        is_its_own = recording.videos or recording.stills or video.source is None
        return replace(video, source=self._source(recording)) if is_its_own else video

    def _is_from_here(self, video: Video) -> bool:
        return video.source is not None and f"{video.source}/".startswith(f"{self.source}/")

    def _clash(self, video: Video) -> str | None:
        """Stored frames give way only to a new version of their own source."""
        row, recording = self.stored.get(video.video_id), self.collection.recordings[video.video_id]
        if row is None or row.content_hash == video.content_hash or FRAMES not in self._held[video.video_id]:
            return None
        if not recording.videos and not recording.stills:
            return f"its video failed to load, and must be mended first: {row.error}"
        if row.source is None or self._is_from_here(row):
            return None
        return (
            f"the dataset already has another video with this id, from {row.source}: "
            "give this one a new id in videos.csv, or choose another --dataset"
        )

    def _catch_copies(self) -> None:
        """The same content under a second id is a copy, unless the first id has left the source."""
        owners = {}
        for row in self.stored.values():
            now = self.plans[row.video_id].video if row.video_id in self.plans else row
            if row.status == "ready" and now.content_hash == row.content_hash:
                owners[row.content_hash] = row
        for video_id, plan in self.plans.items():
            if plan.video.status != "ready":
                continue
            owner = owners.setdefault(plan.video.content_hash, plan.video)
            if owner.video_id == video_id:
                continue
            is_gone = owner.video_id not in self.collection.recordings and (
                self._is_from_here(owner)
                or (owner.source is None and owner.source_stamp == plan.video.source_stamp)
            )
            if is_gone and not self._is_corrected(owner):
                self.renamed[video_id] = owner.video_id
                owners[plan.video.content_hash] = plan.video
            else:
                twin = self.collection.recordings.get(owner.video_id)
                splits = (twin and twin.split) or owner.split, self.collection.recordings[video_id].split
                leak = (
                    f", and the two are in {splits[0]} and {splits[1]}"
                    if all(splits) and len(set(splits)) > 1
                    else ""
                )
                plan.fail(
                    f"it is a copy of {owner.video_id}{leak}{', whose labels were corrected' * is_gone}"
                )

    def _is_corrected(self, video: Video) -> bool:
        labels = self.lake.labels.read(video.dataset, video.video_id).get(video.video_id)
        return labels is not None and any(interval.origin != "file" for interval in labels.phases)

    def _split(self) -> None:
        members = []
        for video_id, plan in self.plans.items():
            recording, row = (
                self.collection.recordings[video_id],
                self.stored.get(self.renamed.get(video_id, video_id)),
            )
            stored = row.split if row else None
            plan.video = replace(plan.video, split=stored)
            if plan.video.status == "ready":
                members.append(
                    Member(video_id, plan.video.patient, recording.is_labelled, recording.split, stored)
                )
        others = self.stored.keys() - self.plans.keys() - set(self.renamed.values())
        rows = [self.stored[video_id] for video_id in sorted(others)]
        # The patient of a video from another source keeps its split, since that row is not rewritten.
        patients = {member.patient for member in members} - {None}
        members += [
            Member(r.video_id, r.patient, True, r.split if r.patient in patients else None, r.split)
            for r in rows
            if r.split
        ]
        splits, conflicts = assign_splits(members, self.settings)
        for video_id, plan in self.plans.items():
            if video_id in conflicts:
                plan.fail(conflicts[video_id])
            elif video_id in splits:
                if plan.video.split not in (None, splits[video_id]):
                    self.report.warnings.append(
                        f"{video_id} moves from {plan.video.split} to {splits[video_id]}: train again"
                    )
                plan.video = replace(plan.video, split=splits[video_id])

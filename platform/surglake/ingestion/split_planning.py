"""The splits of an ingest's videos, beside those that the dataset already has."""

from collections.abc import Mapping
from dataclasses import replace

from surglake.ingestion.planning import Planning
from surglake.ingestion.splits import Member, assign_splits
from surglake_schemas.records import Video, patient_key


def plan_splits(planning: Planning, footage: Mapping[str, str]) -> list[str]:
    """Give each plan its split, or fail it. Returns those that changed. `footage` is `footage_groups`."""
    plans, recordings = planning.plans, planning.collection.recordings
    planned = {video_id: plan.video for video_id, plan in plans.items()}

    def shown(video: Video) -> str | None:
        return footage.get(video.content_hash or "")

    def ties(video: Video) -> set[str | None]:
        return {video.patient and patient_key(video.patient), shown(video)} - {None}

    stored = {video_id: row.split if (row := planning.before(video_id)) else None for video_id in plans}
    ready = [video for video in planned.values() if video.status == "ready"]
    members = [
        Member(v.video_id, v.patient, recording.is_labelled, recording.split, stored[v.video_id], shown(v))
        for v in ready
        for recording in [recordings[v.video_id]]
    ]
    # A video from another source is not rewritten, so it keeps its split and sets that of its kin.
    tied = set().union(*map(ties, ready))
    gone = {old.video_id for olds in planning.replaced.values() for old in olds}
    members += [
        Member(video_id, row.patient, True, row.split if ties(row) & tied else None, row.split, shown(row))
        for video_id, row in sorted(planning.stored.items())
        if row.split and video_id not in plans and video_id not in gone
    ]
    splits, conflicts = assign_splits(members, planning.settings)
    for video_id, plan in plans.items():
        if video_id in conflicts:
            plan.fail(conflicts[video_id])
        if plan.video.status == "ready":
            split = splits[video_id]
        else:  # So that `evaluate` can say which test videos it lacks.
            split = None if plan.is_copy else recordings[video_id].split or stored[video_id]
        if plan.video.status == "ready" and stored[video_id] not in (None, split):
            planning.report.warn(video_id, f"it moves from {stored[video_id]} to {split}: train again")
        plan.video = replace(plan.video, split=split)
    return [video_id for video_id, plan in plans.items() if plan.video != planned[video_id]]

"""The splits of an ingest's videos, beside those that the dataset already has."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from surglake.ingestion.planning import Planning
from surglake.ingestion.splits import Member, assign_splits
from surglake.lake import Lake
from surglake.lake.footage import footage_groups
from surglake.lake.rows import Key, Row
from surglake_schemas.records import Video, patient_key
from surglake_schemas.settings.ingest import IngestSettings
from surglake_schemas.tables import VIDEOS


def plan_splits(planning: Planning, footage: Mapping[str, str]) -> list[str]:
    """Give each plan its split, or fail it. Returns those that changed. `footage` is `footage_groups`."""
    plans, recordings = planning.plans, planning.collection.recordings
    planned = {video_id: plan.video for video_id, plan in plans.items()}

    def shown(video: Video) -> str | None:
        return footage.get(video.content_hash or "")

    def ties(video: Video) -> set[str | None]:
        return {video.patient and patient_key(video.patient), shown(video)} - {None}

    stored = {video_id: row.split if (row := planning.before(video_id)) else None for video_id in plans}
    chosen = {video_id for video_id in plans if (row := planning.before(video_id)) and row.split_chosen}
    chosen |= {v for v, row in planning.stored.items() if row.split_chosen and v not in plans}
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
    splits, conflicts = assign_splits(
        [member._replace(is_chosen=member.video_id in chosen) for member in members], planning.settings
    )
    for video_id, plan in plans.items():
        if video_id in conflicts:
            plan.fail(conflicts[video_id])
        given = recordings[video_id].split
        if plan.video.status == "ready":
            # Timestamps can score nothing, so they are of use only in training.
            split = splits[video_id] or ("train" if recordings[video_id].timestamps else None)
        elif video_id in chosen:
            split = None if plan.is_copy else stored[video_id]
        else:  # So that `evaluate` can say which test videos it lacks.
            split = None if plan.is_copy else given or stored[video_id]
        if plan.video.status == "ready" and stored[video_id] not in (None, split):
            planning.report.warn(video_id, f"it moves from {stored[video_id]} to {split}: train again")
        if plan.video.status == "ready" and given not in (None, split):
            planning.report.warn(video_id, f"it is in {split} as chosen on the page, and not in {given}")
        # Once the files agree with the choice, the video follows them again.
        is_chosen = video_id in chosen and given != split
        plan.video = replace(plan.video, split=split, split_chosen=is_chosen or None)
    return [video_id for video_id, plan in plans.items() if plan.video != planned[video_id]]


def deal_splits(
    lake: Lake, dataset: str, video_ids: Collection[str], settings: IngestSettings | None = None
) -> None:
    """For stored videos that have just got their first phases: the splits that an ingest would deal them."""
    footage, wanted = footage_groups(lake), set(video_ids)

    def decide(videos: pa.Table) -> tuple[list[Row], list[Key]]:
        rows = videos.filter((pc.field("dataset") == dataset) & (pc.field("status") == "ready")).to_pylist()
        members = [
            Member(r["video_id"], r["patient"], True, None, r["split"], footage.get(r["content_hash"]))
            for r in rows
            if r["split"] or r["video_id"] in wanted
        ]
        splits, _ = assign_splits(members, settings or IngestSettings())
        return [
            r | {"split": splits[r["video_id"]]} for r in rows if r["video_id"] in wanted and not r["split"]
        ], []

    if wanted:
        lake.rows.transact(VIDEOS, decide)

"""Scored videos that are not new to a model: it, or one that it builds on, has seen them or their patient."""

from collections.abc import Sequence
from contextlib import suppress

from surglake.bundle import Bundle
from surglake.lake import Lake
from surglake.lake.footage import footage_groups
from surglake_schemas.errors import UsageError
from surglake_schemas.manifest import Manifest
from surglake_schemas.records import patient_key, video_key
from surglake_schemas.tables import VIDEOS


def find_leaks(lake: Lake, bundle: Bundle, dataset: str, video_ids: Sequence[str]) -> dict[str, str]:
    """By video: what the model learnt from, as the words that come before the video's name."""
    manifests, footage = [part.manifest for part in bundle.lineage()], footage_groups(lake)
    keys = {key for manifest in manifests for key in manifest.seen}
    hashes = {digest for manifest in manifests for digest in manifest.content_hashes}
    seen_footage = {footage[digest] for digest in hashes if digest in footage}
    patients = {patient for manifest in manifests for patient in _patients(lake, manifest)}
    videos, leaks = {video.video_id: video for video in lake.videos(dataset)}, {}
    for video in map(videos.__getitem__, video_ids):
        if video_key(dataset, video.video_id) in keys or video.content_hash in hashes:
            leaks[video.video_id] = "trained or validated on"
        elif footage.get(video.content_hash or "") in seen_footage:
            leaks[video.video_id] = "trained or validated on the footage of"
        elif video.patient and patient_key(video.patient) in patients:
            leaks[video.video_id] = "trained or validated on a video with the patient id of"
    return leaks


def _patients(lake: Lake, manifest: Manifest) -> set[str]:
    """A bundle names no patient, so they come from `videos`: for one that is gone, as it was in training."""
    hashes = set(manifest.content_hashes)
    # Another lake's dataset and videos may have the same names as ours.
    keys = set() if manifest.imported_as else manifest.seen

    def learnt_from(version: int | None) -> dict[str, str | None]:
        rows = lake.rows.read(VIDEOS, version).select(["dataset", "video_id", "content_hash", "patient"])
        return {
            key: row["patient"]
            for row in rows.to_pylist()
            if (key := video_key(row["dataset"], row["video_id"])) in keys or row["content_hash"] in hashes
        }

    patients = learnt_from(None) if manifest.seen else {}
    if keys - patients.keys() and VIDEOS.name in manifest.table_versions:
        with suppress(UsageError):  # That version may have been cleared since.
            patients = learnt_from(manifest.table_versions[VIDEOS.name]) | patients
    return {patient_key(patient) for patient in patients.values() if patient}

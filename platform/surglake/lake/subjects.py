"""Which videos are one subject to a model: those of one patient, and those that show the same footage."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from surglake.lake.footage import footage_groups
from surglake_schemas.records import Video, patient_key

if TYPE_CHECKING:
    from surglake.lake import Lake


def subjects(lake: "Lake", videos: Iterable[Video]) -> dict[str, str]:
    """By `Video.key`: a value that the videos of one subject share, whatever their datasets."""
    from scipy.cluster.hierarchy import DisjointSet

    footage = footage_groups(lake)
    links = {
        video.key: [
            video.key,
            *([f"patient {patient_key(video.patient)}"] if video.patient else []),
            *([footage.get(video.content_hash, video.content_hash)] if video.content_hash else []),
        ]
        for video in videos
    }
    groups = DisjointSet(link for own in links.values() for link in own)
    for key, own in links.items():
        for link in own:
            groups.merge(key, link)
    return {key: min(groups.subset(key) & links.keys()) for key in links}


def twins_of(lake: "Lake", datasets: Sequence[str], split: str) -> dict[str, Video]:
    """By the key of each video outside `split` whose subject is in it: the video that it would give away.

    Within one dataset, ingest keeps a subject in one split.
    """
    if len(datasets) < 2:
        return {}
    videos = [video for dataset in datasets for video in lake.videos(dataset)]
    subject = subjects(lake, videos)
    inside = {subject[video.key]: video for video in videos if video.split == split}
    return {v.key: inside[subject[v.key]] for v in videos if v.split != split and subject[v.key] in inside}


def with_common_splits(lake: "Lake", datasets: Sequence[str]) -> list[Video]:
    """The videos of pooled datasets, each subject in one split: test if it is in any test split, then val."""
    twins = twins_of(lake, datasets, "val") | twins_of(lake, datasets, "test")
    videos = []
    for video in (video for dataset in datasets for video in lake.videos(dataset)):
        if (twin := twins.get(video.key)) and video.split in ("train", "val"):
            logging.getLogger("surglake").warning(
                "Warning: %s of %s counts as %s, since %s of %s is, with the same patient or footage",
                *(video.video_id, video.dataset, twin.split, twin.video_id, twin.dataset),
            )
            video = replace(video, split=twin.split)
        videos.append(video)
    return videos

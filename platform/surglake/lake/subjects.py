"""Which videos are one subject to a model: those of one patient, and those that show the same footage."""

from collections.abc import Iterable, Sequence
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


def twins_of_test_videos(lake: "Lake", datasets: Sequence[str]) -> dict[str, Video]:
    """By the key of each video that pooled datasets must not learn from: the test video that it gives away.

    Within one dataset, ingest keeps a subject in one split.
    """
    if len(datasets) < 2:
        return {}
    videos = [video for dataset in datasets for video in lake.videos(dataset)]
    subject = subjects(lake, videos)
    tests = {subject[video.key]: video for video in videos if video.split == "test"}
    return {v.key: tests[subject[v.key]] for v in videos if v.split != "test" and subject[v.key] in tests}

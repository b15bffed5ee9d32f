"""One patient, or one surgery, in places where a score would not show that it is the same."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from surglake_schemas.records import Video, patient_key

_SHOWN = 6


def leak_warnings(dataset: str, videos: Iterable[Video], footage: Mapping[str, str]) -> Iterator[str]:
    """`videos` are the ready ones of every dataset, and `footage` is `footage_groups`."""
    by_patient, by_footage = defaultdict(list), defaultdict(list)
    for video in videos:
        if video.patient:
            by_patient[patient_key(video.patient)].append(video)
        if video.content_hash:
            by_footage[footage.get(video.content_hash, video.content_hash)].append(video)

    for group in by_patient.values():
        spellings = sorted({repr(video.patient) for video in group if video.dataset == dataset})
        if len(spellings) > 1:
            yield f"{_listed(spellings)}: these are taken as one patient"
        yield from _across_datasets(dataset, group, "patient")
    for group in by_footage.values():
        ours = [video for video in group if video.dataset == dataset]
        if len(ours) > 1:
            has_split = len({video.split for video in ours}) == 1
            harm = "They share a split, but count twice" if has_split else "Their splits differ"
            yield f"{_listed([v.video_id for v in ours])}: these show the same footage. {harm}: keep only one"
        yield from _across_datasets(dataset, group, "footage")


def _across_datasets(dataset: str, group: list[Video], what: str) -> Iterator[str]:
    ours = next((video for video in group if video.dataset == dataset and video.split), None)
    for other in group if ours else ():
        assert ours is not None
        if other.dataset != dataset and other.split and (other.split == "test") != (ours.split == "test"):
            yield (
                f"{ours.video_id}: it is in {ours.split} here, and the same {what} is in {other.split} of "
                f"{other.dataset!r} ({other.video_id}). A model trained on one scores too high on the other"
            )
            return


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _SHOWN} more" if len(names) > _SHOWN else ""
    return ", ".join(names[:_SHOWN]) + more

"""What is most worth labelling: frames to tag with tools, and moments or videos that need phases."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from heapq import merge
from itertools import islice
from typing import Literal, get_args

import numpy as np

from surglake.lake import Lake
from surglake.suggestions import choosing
from surglake.suggestions.candidates import Candidates, Sources
from surglake.suggestions.pictures import SurgeryCheck
from surglake_schemas.errors import UsageError
from surglake_schemas.records import Labels

Wanted = Literal["tools", "phases", "videos", "scoring"]
_CHOOSERS = {
    "tools": choosing.frames_to_tag,
    "phases": choosing.moments_to_label,
    "videos": choosing.videos_to_label,
    "scoring": choosing.frames_to_score,
}
MOST_SUGGESTIONS = 5000
_VIDEOS = 100
"""At least this many are looked at, and however large the dataset, not many more."""


@dataclass(frozen=True)
class Suggestion:
    """A sample that is worth labelling.

    Attributes:
        video_id: Its video.
        time_s: Its time.
        frame_index: Its number among the video's samples.
        reason: Why it was chosen, in a few words.
    """

    video_id: str
    time_s: float
    frame_index: int
    reason: str


def suggest(
    lake: Lake, dataset: str, count: int, what: Wanted = "tools", skip: Collection[tuple[str, float]] = ()
) -> list[Suggestion]:
    """The best first; fewer than `count` if no more are left. `skip` names videos and times to pass over.

    Only `scoring` offers test videos, and it offers no others.
    """
    if what not in get_args(Wanted):
        raise UsageError(f"Cannot suggest {what!r}: choose one of {', '.join(get_args(Wanted))}")
    if not 0 < count <= MOST_SUGGESTIONS:
        raise UsageError(f"The option `count` must be from 1 to {MOST_SUGGESTIONS}, not {count}")
    sources = Sources.of(lake, dataset)
    if not sources.frames:
        raise UsageError(f"{dataset!r} has no frames to label")
    labels = sources.labels
    eligible = [
        video.video_id
        for video in lake.videos(dataset)
        if video.video_id in sources.frames and (video.split == "test") == (what == "scoring")
    ]
    # Each new label changes the seed, so that each round looks at other videos and frames of a large dataset.
    done = sum(len(found.tags) + len(found.phases) + len(found.timestamps) for found in labels.values())
    random = np.random.default_rng([done, len(skip)])
    videos = _some_of(
        eligible, labels, what, max(_VIDEOS, 2 * count if what == "videos" else count // 10), random
    )
    # Videos that came after the last `fit` have no features, and cannot be compared with those that have.
    groups = [[v for v in videos if (v in sources.features) == has] for has in (True, False)]
    ranked = []
    for group in filter(None, groups):
        candidates = sources.candidates(group, count, set(skip), random)
        picks = _CHOOSERS[what](candidates, sources.totals(), random)
        ranked.append(_paced(_checked(picks, candidates, sources, what == "videos"), len(group)))
    return [suggestion for _, suggestion in islice(merge(*ranked, key=lambda pair: pair[0]), count)]


def _some_of(
    videos: Sequence[str], labels: Mapping[str, Labels], what: Wanted, most: int, random: np.random.Generator
) -> list[str]:
    """Mostly those that lack such labels. A few that have them show what is known already."""

    def has_labels(video_id: str) -> bool:
        found = labels.get(video_id, Labels())
        return bool(
            found.tool_spans if what in ("tools", "scoring") else found.confirmed.phases or found.timestamps
        )

    shuffled = [videos[n] for n in random.permutation(len(videos))]
    lacking = [video_id for video_id in shuffled if not has_labels(video_id)][:most]
    return sorted([*lacking, *islice(filter(has_labels, shuffled), max(most - len(lacking), most // 4))])


def _checked(
    picks: Iterator[tuple[int, str]], candidates: Candidates, sources: Sources, once_a_video: bool
) -> Iterator[Suggestion]:
    check, offered = cache(lambda video_id: SurgeryCheck(sources.frames[video_id])), set()
    for n, reason in picks:
        video_id, time_s = candidates.video_ids[candidates.video[n]], float(candidates.time_s[n])
        if once_a_video and video_id in offered:
            continue
        if candidates.is_judged[n] or check(video_id).passes(int(candidates.row[n]), time_s):
            offered.add(video_id)
            yield Suggestion(video_id, time_s, int(candidates.frame_index[n]), reason)


def _paced(suggestions: Iterator[Suggestion], videos: int) -> Iterator[tuple[float, Suggestion]]:
    return ((n / videos, suggestion) for n, suggestion in enumerate(suggestions))

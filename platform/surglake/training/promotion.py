"""Comparing a new version with the live one, on videos that neither learnt from.

The test split chooses nothing, so it is left out. The default TCN learns from training and validation videos
alike, by cross-validation: each of those is answered by the one member that did not learn from it.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from surglake.bundle import Bundle
from surglake.evaluation import Scores, score
from surglake.inference.inputs import VideoInputs
from surglake.lake import Lake
from surglake.lake.names import model_names
from surglake.timeline import UNLABELLED, phase_ids
from surglake.training.data.sequences import find_sources
from surglake_schemas.errors import SurglakeError
from surglake_schemas.manifest import Manifest
from surglake_schemas.records import Labels, Video, patient_key, video_key


class Incomparable(SurglakeError):
    """No fair comparison can be made. The message says why."""


@dataclass(frozen=True)
class Comparison:
    dataset: str
    live: Scores
    new: Scores

    @property
    def is_worse(self) -> bool:
        return (self.new.summary["accuracy"] or 0) < (self.live.summary["accuracy"] or 0)


def check_comparable(live: Bundle, new: Bundle) -> None:
    if not new.manifest.is_phase_model:
        raise Incomparable(f"a {new.manifest.kind} goes live with a phase model that reads it")
    if new.manifest.offline and not live.manifest.offline:
        raise Incomparable(f"{new.id} looks at later frames and cannot stream, unlike {live.id}")
    if live.manifest.reads_video and not new.manifest.reads_video:
        raise Incomparable(f"{new.id} cannot read a video, unlike {live.id}")
    if damaged := [part.id for part in live.lineage() if part.damage()]:
        raise Incomparable(f"the weights of {damaged[0]} are damaged")


def fair_videos(lake: Lake, dataset: str, live: Bundle, new: Bundle) -> list[Video]:
    """Labelled, outside the test split, and no easier for one of the two than for the other."""
    labels, everyone = lake.labels.read(dataset), lake.videos()
    exposures = [_Exposure(model, everyone) for model in (live, new)]
    videos = [
        video
        for video in lake.videos(dataset)
        if video.split != "test"
        and labels.get(video.video_id, Labels()).confirmed.phases
        and not any(exposure.learnt_phases(video) for exposure in exposures)
        and len({exposure.learnt_pictures(video) for exposure in exposures}) == 1
    ]
    if not videos:
        raise Incomparable(
            f"{dataset!r} has no labelled video that neither learnt from, outside the test split, which "
            "chooses nothing. Label a new one, and mark it as val in splits.csv"
        )
    return videos


class _Exposure:
    """What a model and its parents learnt from. A patient's other videos count as the same."""

    def __init__(self, model: Bundle, videos: Sequence[Video]) -> None:
        self._parts = [(part.manifest, _learnt(part.manifest, videos)) for part in model.lineage()]

    def learnt_phases(self, video: Video) -> bool:
        return any(_subject(video) in learnt for manifest, learnt in self._parts if manifest.phases)

    def learnt_pictures(self, video: Video) -> bool:
        """A tool spotter or a segmenter knows no phase, but reads its own videos better than others."""
        return any(_subject(video) in learnt for manifest, learnt in self._parts if not manifest.phases)


def _subject(video: Video) -> tuple[str, ...]:
    return (
        (video.dataset, patient_key(video.patient)) if video.patient else ("", video.dataset, video.video_id)
    )


def _learnt(manifest: Manifest, videos: Iterable[Video]) -> set[tuple[str, ...]]:
    keys, hashes, found = manifest.seen, set(manifest.content_hashes), set()
    # In the first release, only a TCN or an LSTM listed the videos that it held out.
    is_unlisted = not (manifest.weights_sha256 or manifest.held_out or manifest.spots_tools)
    for video in videos:
        key = video_key(video.dataset, video.video_id)
        is_held_out = key in manifest.held_out or (
            is_unlisted and key in manifest.trained_on and video.split == "val"
        )
        is_inherited = manifest.started_from is not None and key in manifest.started_from.video_keys
        if is_inherited or ((key in keys or video.content_hash in hashes) and not is_held_out):
            found.add(_subject(video))
    return found


def compare(lake: Lake, dataset: str, live: Bundle, new: Bundle, videos: Sequence[Video]) -> Comparison:
    """By protocol strict. The videos must have both models' inputs extracted."""
    return Comparison(dataset, *(_scores(lake, dataset, model, videos) for model in (live, new)))


def _scores(lake: Lake, dataset: str, model: Bundle, videos: Sequence[Video]) -> Scores:
    from surglake.inference.recognizer import Recognizer

    manifest = model.manifest
    phases, positions = in_terms_of(lake, dataset, manifest)
    by_member: dict[int | None, list[VideoInputs]] = defaultdict(list)
    for source in find_sources(lake, manifest, videos):
        by_member[manifest.held_out.get(video_key(dataset, source.video.video_id))].append(source)
    truths, answers = {}, {}
    for member, sources in by_member.items():
        recognizer = Recognizer(model)
        if member is not None:
            recognizer.network.keep_only(member)
        for source in sources:
            timeline = recognizer.run([source.encoding(model)], source.grid()[1])
            truths[source.video.video_id] = phase_ids(source.labels, timeline.times_s, phases)
            answers[source.video.video_id] = np.append(positions, UNLABELLED)[timeline.phase_ids]
    return score(dict(sorted(truths.items())), answers, phases, fps=manifest.sampling.fps)


def in_terms_of(lake: Lake, dataset: str, manifest: Manifest) -> tuple[list[str], np.ndarray]:
    """The dataset's phases followed by those that only the model has, and where each of the model's is."""
    record = lake.dataset(dataset)
    names = model_names(manifest, record, lake.datasets())
    phases = list(dict.fromkeys([*record.phases, *names.values()]))
    return phases, np.array([phases.index(names[phase]) for phase in manifest.phases])

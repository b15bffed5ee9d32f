"""Agreement between a dataset's annotators, and a model's score beside it."""

import shlex
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from statistics import mean

import numpy as np

from surglake.evaluation.agreement import Phases, Tally, boundary_distances_s, confusion, kappa
from surglake.lake import Lake
from surglake.scoring.answers import read_answers
from surglake.scoring.leaks import find_leaks
from surglake.scoring.models import match_phases
from surglake.scoring.result import listed
from surglake.timeline import phase_ids
from surglake_schemas.errors import UsageError
from surglake_schemas.manifest import PHASE_MODEL
from surglake_schemas.records import Interval, Labels, Video
from surglake_schemas.tables import PREDICTIONS

TRUTH = "(truth)"
"""Stands for the adjudicated labels, in the place of an annotator's name."""
_FIGURES = ("kappa", "kappa_labelled", "accuracy", "boundary_median_s", "boundary_mean_s")


@dataclass(frozen=True)
class Pair:
    """How far `a` and `b` agree. A figure that is undefined is None.

    Attributes:
        videos: How many both have labelled. Their samples are pooled.
        kappa: Cohen's, over every sample, with "no phase" as one more answer. A model has none.
        kappa_labelled: Over the samples to which both give a phase.
        accuracy: The share of those samples on which they agree.
        boundary_median_s: From each boundary of either to the other's nearest one of the same phase.
        unmatched: Boundaries that have no distance, since the other never gives their phase.
    """

    a: str
    b: str
    videos: int
    kappa: float | None
    kappa_labelled: float | None
    accuracy: float | None
    boundary_median_s: float | None
    boundary_mean_s: float | None
    unmatched: int


@dataclass(frozen=True)
class ModelAgreement:
    """On the videos that the model has not learnt from."""

    model: str
    videos: list[str]
    pairs: list[Pair]
    """The model with each annotator, and with the truth."""
    mean: Pair | None
    """Of its pairs with annotators."""
    people: Pair | None
    """The mean of the pairs of annotators, on these same videos."""


@dataclass(frozen=True)
class Agreement:
    """Between the annotators of a dataset.

    Attributes:
        pairs: Each two annotators who have a video in common.
        mean: Of those pairs; None if there are none.
        per_video: The same pairs for each video by itself.
        with_truth: Each annotator with the adjudicated labels.
        model: None unless one was named, and has predictions for videos that it has not learnt from.
    """

    dataset: str
    annotators: list[str]
    pairs: list[Pair]
    mean: Pair | None
    per_video: dict[str, list[Pair]]
    with_truth: list[Pair]
    model: ModelAgreement | None = None
    warnings: list[str] = field(default_factory=list)


_Tallies = Mapping[str, Mapping[tuple[str, str], Tally]]
"""By video id, and then by pair."""


def agreement(
    lake: Lake, dataset: str | None = None, *, video_ids: Collection[str] = (), model: str | None = None
) -> Agreement:
    """Compare a dataset's annotators with one another, with the truth, and with a model.

    Args:
        lake: The lake.
        dataset: Needed if the lake holds several.
        video_ids: By default, every video that has an annotator.
        model: A phase model whose predictions are in the lake.
    """
    record = lake.dataset(dataset)
    videos = {video.video_id: video for video in lake.videos(record.dataset)}
    if unknown := sorted(set(video_ids) - videos.keys()):
        raise UsageError(f"{record.dataset!r} has no video {unknown[0]!r}")
    stored, truths = lake.annotators.read(record.dataset), lake.labels.read(record.dataset)
    people = {v: _confirmed(stored.get(v, {})) for v in videos if not video_ids or v in video_ids}
    people = {v: found for v, found in people.items() if found}
    parties = {v: people[v] | _confirmed({TRUTH: truths.get(v, Labels()).phases}) for v in people}
    tallies = {
        v: _tallies(videos[v], found, combinations(found, 2), record.phases) for v, found in parties.items()
    }
    pairs = _pooled(tallies)
    result = Agreement(
        record.dataset,
        sorted({name for found in people.values() for name in found}),
        _of_people(pairs),
        _mean(_of_people(pairs), "annotator", len([v for v in people if len(people[v]) > 1])),
        {v: _of_people(_pooled({v: tallies[v]})) for v in people if len(people[v]) > 1},
        [pair for pair in pairs if pair.b == TRUTH],
    )
    return _with_model(lake, result, model, videos, parties, tallies) if model else result


def _with_model(
    lake: Lake,
    result: Agreement,
    model: str,
    videos: Mapping[str, Video],
    parties: Mapping[str, Mapping[str, Phases]],
    between_people: _Tallies,
) -> Agreement:
    bundle, dataset, warnings = lake.models.registered(model, [PHASE_MODEL]), result.dataset, []
    leaks, stored = (
        find_leaks(lake, bundle, dataset, list(parties)),
        lake.current(PREDICTIONS, dataset, bundle.id),
    )
    if leaks:
        warnings.append(f"{bundle.id} is not compared on {listed(list(leaks))}, which it has learnt from.")
    if missing := [v for v in parties if v not in leaks and v not in stored]:
        command = shlex.join(["surglake", "predict", "--dataset", dataset, "--model", bundle.id])
        warnings.append(f"{bundle.id} has no current predictions for {listed(missing)}: run `{command}`.")
    scored = [v for v in parties if v not in leaks and v in stored]
    if not scored:
        return replace(result, warnings=warnings)
    labelled = {v: [i for phases in parties[v].values() for i in phases] for v in scored}
    names = match_phases(lake, [bundle], dataset, labelled)[bundle.id]
    phases = list(dict.fromkeys([*lake.dataset(dataset).phases, *names.values()]))
    tallies: dict[str, dict[tuple[str, str], Tally]] = {}
    for v, answers in read_answers({v: stored[v] for v in scored}, bundle.manifest.sampling.fps).items():
        said = answers.in_terms_of(phases, names)
        segments = [Interval(*segment) for segment in said.segments()]
        tallies[v] = {}
        for name, theirs in parties[v].items():
            counts = confusion(
                said.phase_ids, phase_ids(Labels(tuple(theirs)), said.times_s, phases), len(phases)
            )
            distances_s = boundary_distances_s(segments, theirs, videos[v].duration_s or np.inf)
            tallies[v][bundle.id, name] = Tally(counts, distances_s)
    # A model names a phase all the time, so it is not asked about moments that a person left unlabelled.
    pairs = [replace(pair, kappa=None) for pair in _pooled(tallies)]
    people = _of_people(_pooled({v: between_people[v] for v in scored}))
    shared = len([v for v in scored if v in result.per_video])
    beside = ModelAgreement(
        bundle.id,
        scored,
        pairs,
        _mean(_of_people(pairs), bundle.id, len(scored)),
        _mean(people, "annotator", shared),
    )
    return replace(result, model=beside, warnings=warnings)


def _confirmed(timelines: Mapping[str, Phases]) -> dict[str, Phases]:
    kept = {name: Labels(tuple(phases)).confirmed.phases for name, phases in timelines.items()}
    return {name: phases for name, phases in kept.items() if phases}


def _tallies(
    video: Video, timelines: Mapping[str, Phases], pairs: Iterable[tuple[str, str]], phases: Sequence[str]
) -> dict[tuple[str, str], Tally]:
    duration_s = video.duration_s or 0
    count = video.frame_count if video.fps else np.ceil(duration_s * video.sampling.fps)
    times_s = np.arange(count) / video.sampling.fps
    ids = {name: phase_ids(Labels(tuple(found)), times_s, phases) for name, found in timelines.items()}
    return {
        (a, b): Tally(
            confusion(ids[a], ids[b], len(phases)),
            boundary_distances_s(timelines[a], timelines[b], duration_s),
        )
        for a, b in pairs
    }


def _pooled(tallies: _Tallies) -> list[Pair]:
    by_pair = defaultdict(list)
    for found in tallies.values():
        for pair, tally in found.items():
            by_pair[pair].append(tally)
    return [_pair(*pair, by_pair[pair]) for pair in sorted(by_pair, key=lambda pair: (TRUTH in pair, pair))]


def _pair(a: str, b: str, tallies: Sequence[Tally]) -> Pair:
    total = Tally.total(tallies)
    labelled, matched_s = total.confusion[:-1, :-1], total.distances_s[np.isfinite(total.distances_s)]
    return Pair(
        a,
        b,
        len(tallies),
        kappa(total.confusion),
        kappa(labelled),
        float(labelled.trace() / labelled.sum()) if labelled.any() else None,
        float(np.median(matched_s)) if len(matched_s) else None,
        float(matched_s.mean()) if len(matched_s) else None,
        len(total.distances_s) - len(matched_s),
    )


def _of_people(pairs: Iterable[Pair]) -> list[Pair]:
    return [pair for pair in pairs if pair.b != TRUTH]


def _mean(pairs: Sequence[Pair], a: str, videos: int) -> Pair | None:
    if not pairs:
        return None
    known = {name: [v for pair in pairs if (v := getattr(pair, name)) is not None] for name in _FIGURES}
    figures = {name: mean(values) if values else None for name, values in known.items()}
    return Pair(a, "annotator", videos, **figures, unmatched=sum(pair.unmatched for pair in pairs))

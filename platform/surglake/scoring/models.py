"""Scores of the lake's models, from the `predictions` table and the current labels."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from surglake.bundle import Bundle
from surglake.evaluation import PROTOCOLS, score
from surglake.lake import Lake
from surglake.lake.freshness import lacking_masks
from surglake.lake.names import model_names
from surglake.scoring.answers import read_answers
from surglake.scoring.coverage import NothingToScore, covered, failed_at_ingest, videos_of
from surglake.scoring.leaks import find_leaks
from surglake.scoring.provenance import training_curves
from surglake.scoring.remaining import score_remaining_times
from surglake.scoring.result import Result, ScoredModel, listed
from surglake.scoring.segmenters import score_segmenters
from surglake.scoring.stored import store_scores
from surglake.scoring.tools import score_spotter
from surglake.timeline import phase_ids
from surglake_schemas.errors import UsageError
from surglake_schemas.manifest import PHASE_MODEL
from surglake_schemas.records import Dataset, Interval, Labels
from surglake_schemas.tables import PREDICTIONS


def score_model(
    lake: Lake, model: str, dataset: str | None = None, split: str = "test", protocol: str = "strict"
) -> Result:
    """Score one model whose predictions are in the lake, and keep the scores in `metrics`."""
    bundle = lake.models.registered(model, [PHASE_MODEL, "segmenter"])
    result = score_models(lake, [[bundle]], dataset or bundle.manifest.dataset, split, protocol)
    store_scores(lake, result)
    return result


def score_models(
    lake: Lake, recipes: Sequence[Sequence[Bundle]], dataset: str, split: str, protocol: str
) -> Result:
    """Each recipe is a list of seeds. All are scored on the same videos. Nothing is written."""
    bundles = [bundle for seeds in recipes for bundle in seeds]
    if are_segmenters(bundles):
        return score_segmenters(lake, recipes, dataset, split)
    truths = true_phases(lake, dataset, split)
    unmasked = truths.keys() & {v for b in bundles for v in lacking_masks(lake, dataset, b.manifest.inputs)}
    truths = {video: truth for video, truth in truths.items() if video not in unmasked}
    if not truths:
        raise NothingToScore(lake, dataset, split, "both phases and masks")
    renames = match_phases(lake, bundles, dataset, truths)
    stored = {bundle.id: lake.current(PREDICTIONS, dataset, bundle.id) for bundle in bundles}
    failed = failed_at_ingest(lake, dataset, split)
    videos, unscored, warnings = covered(list(truths), failed, stored, ["predict", "--dataset", dataset])
    if unmasked:
        warnings.append(f"Left out, since they have no labelled masks to read: {listed(sorted(unmasked))}.")
    theirs = (name for rename in renames.values() for name in rename.values())
    record = lake.dataset(dataset)
    phases = list(dict.fromkeys([*record.phases, *theirs]))
    labelled = {interval.name for video in videos for interval in truths[video]}

    def run(bundle: Bundle) -> ScoredModel:
        fps = bundle.manifest.sampling.fps
        found = read_answers({video: stored[bundle.id][video] for video in videos}, fps)
        answers = {video: said.in_terms_of(phases, renames[bundle.id]) for video, said in found.items()}
        scores = score(
            {
                video: phase_ids(Labels(truths[video]), said.times_s, phases)
                for video, said in answers.items()
            },
            {video: said.phase_ids for video, said in answers.items()},
            names_for(protocol, phases, record),
            protocol,
            fps,
            {video: said.confidence for video, said in answers.items() if said.confidence is not None},
        )
        tools, tool_warnings = score_spotter(lake, bundle, dataset, stored[bundle.id], answers)
        return ScoredModel(
            bundle.id,
            replace(scores, phases=tuple(phases)),
            answers,
            bundle.manifest.offline,
            training_curves(lake, bundle),
            find_leaks(lake, bundle, dataset, videos),
            sorted(labelled - set(renames[bundle.id].values())),
            tools=tools,
            tool_warnings=tool_warnings,
            remaining=score_remaining_times(lake, bundle, dataset, {v: stored[bundle.id][v] for v in videos}),
        )

    runs = [[run(bundle) for bundle in seeds] for seeds in recipes]
    return Result(runs, dataset, split, phases, truths, warnings, unscored)


def names_for(protocol: str, phases: Sequence[str], dataset: Dataset) -> Sequence[str]:
    """Some protocols know phases by their published names, which a rename must not take from them."""
    first_names = [dataset.first_phase_names.get(phase, phase) for phase in phases]
    return first_names if protocol in PROTOCOLS and PROTOCOLS[protocol].fits(first_names) else phases


def are_segmenters(bundles: Collection[Bundle]) -> bool:
    kinds = {bundle.manifest.role == "segmenter" for bundle in bundles}
    if len(kinds) > 1:
        raise UsageError("A segmenter and a phase model have no score in common: evaluate them separately")
    return kinds.pop()


def true_phases(lake: Lake, dataset: str, split: str) -> dict[str, tuple[Interval, ...]]:
    """By video, for those that have any. What a model labelled is not truth."""
    labels = lake.labels.read(dataset)
    truths = {
        video.video_id: labels.get(video.video_id, Labels()).confirmed.phases
        for video in videos_of(lake, dataset, split)
    }
    if not any(truths.values()):
        raise NothingToScore(lake, dataset, split, "phase labels")
    return {video: intervals for video, intervals in truths.items() if intervals}


def match_phases(
    lake: Lake, bundles: Collection[Bundle], dataset: str, truths: Mapping[str, Sequence[Interval]]
) -> dict[str, dict[str, str]]:
    """For each model, its phases as the dataset spells them. A foreign one must know every true phase."""
    record = lake.dataset(dataset)
    present = {interval.name for intervals in truths.values() for interval in intervals}
    renames = {bundle.id: model_names(bundle.manifest, record, lake.datasets()) for bundle in bundles}
    for bundle in bundles:
        unknown = sorted(present - set(renames[bundle.id].values()))
        if unknown and dataset not in bundle.manifest.datasets:
            raise UsageError(
                f"{bundle.id} cannot be scored on {dataset}: it has no phase named {listed(unknown)} "
                f"(its phases: {', '.join(bundle.manifest.phases)})"
            )
    return renames

"""Scores of prediction files against label files, with no lake. Both are read on one grid of times."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from surglake.evaluation import UNLABELLED, score
from surglake.readers import LabelFiles, read_labels
from surglake.readers.alignment import Aligned
from surglake.scoring.answers import Answers
from surglake.scoring.prediction_files import PredictionFiles, read_predictions
from surglake.scoring.result import Result, ScoredModel, listed
from surglake.storage import Location
from surglake.timeline import phase_ids
from surglake.video import first_sample_from
from surglake_schemas.errors import SurglakeError
from surglake_schemas.records import Dataset
from surglake_schemas.settings.ingest import IngestSettings

_RATE_ADVICE = "If its frame numbers count at another rate, give the option `predictions_fps`"


@dataclass(frozen=True)
class Folders:
    """Folders of predictions, read. Each recipe is a list of seeds."""

    recipes: Sequence[Sequence[Location]]
    files: Mapping[Location, PredictionFiles]

    def covered(self, videos: Iterable[str]) -> list[str]:
        """Those of `videos` that any folder predicts."""
        return [video for video in videos if any(video in files.videos for files in self.files.values())]

    def require(self, videos: Sequence[str]) -> None:
        for files in self.files.values():
            if missing := [video for video in videos if video not in files.videos]:
                raise SurglakeError(
                    f"{files.name} lacks {listed(missing)}: a comparison needs the same videos"
                )


def read_folders(
    recipes: Sequence[Sequence[Location]],
    truth: LabelFiles,
    settings: IngestSettings,
    predictions_fps: float | None,
    dataset: Dataset | None = None,
) -> Folders:
    """With a `dataset`, the files may use the names that its phases had before a rename."""
    theirs = settings.model_copy(update={"source_fps": predictions_fps or settings.source_fps})
    sources = [source for seeds in recipes for source in seeds]
    unique = len({source.name for source in sources}) == len(set(sources))
    files = {s: read_predictions(s, s.name if unique else s.uri, truth, theirs, dataset) for s in sources}
    return Folders(recipes, files)


def sample_times(truth: Aligned, fps: float) -> np.ndarray:
    return np.arange(first_sample_from(truth.duration_s, fps)) / fps


def score_folders(
    recipes: Sequence[Sequence[Location]],
    truth_source: Location,
    protocol: str = "strict",
    settings: IngestSettings | None = None,
    predictions_fps: float | None = None,
) -> Result:
    """Each recipe is a list of seeds. `settings.fps` is the grid; `predictions_fps` numbers their frames."""
    settings = settings or IngestSettings()
    truth = read_labels(truth_source, settings, predictions=False)
    folders = read_folders(recipes, truth, settings, predictions_fps)
    videos = folders.covered(truth.videos)
    times_s = {video: sample_times(truth.videos[video], settings.fps) for video in videos}
    runs, warnings = score_files(folders, truth, times_s, settings, protocol, truth.phases)
    if len(videos) < len(truth.videos):
        warnings.append(
            f"Scored the {len(videos)} videos that have predictions, of {len(truth.videos)} with truth."
        )
    intervals = {video: truth.videos[video].labels.phases for video in videos}
    return Result(runs, truth_source.name, None, truth.phases, intervals, [*truth.warnings, *warnings])


def score_files(
    found: Folders,
    truth: LabelFiles,
    times_s: dict[str, np.ndarray],
    settings: IngestSettings,
    protocol: str,
    protocol_names: Sequence[str],
) -> tuple[list[list[ScoredModel]], list[str]]:
    """Each recipe's scores at these times of these videos, and the warnings that go with them."""
    videos, folders = list(times_s), found.files
    found.require(videos)
    warnings = [warning for files in folders.values() for warning in files.warnings]
    truths = {v: phase_ids(truth.videos[v].labels, times_s[v], truth.phases) for v in videos}
    predicted = {
        source: {v: phase_ids(files.videos[v].labels, times_s[v], truth.phases) for v in videos}
        for source, files in folders.items()
    }
    for source, files in folders.items():
        uneven = []
        for video in videos:
            gaps = (truths[video] != UNLABELLED) & (predicted[source][video] == UNLABELLED)
            if video in files.confidences:  # A model that saw no surgery has left no gap: it is wrong.
                gaps &= ~np.isnan(_confidence_at(files, video, times_s[video]))
            where = f"{files.name}: {video}"
            if _check_lengths(
                where, truth.videos[video], files.videos[video], times_s[video][gaps], settings
            ):
                uneven.append(video)
            truths[video][gaps] = UNLABELLED
        if uneven:
            warnings.append(
                f"{files.name} and the truth end slightly apart in {listed(uneven)}: only the time that both "
                "cover is scored."
            )

    def run(source: Location) -> ScoredModel:
        files, ids = folders[source], predicted[source]
        answered = {v: ids[v] != UNLABELLED for v in videos}
        answers = {
            v: Answers(times_s[v][keep], ids[v][keep], truth.phases, settings.fps)
            for v, keep in answered.items()
        }
        scores = score(truths, ids, protocol_names, protocol, settings.fps, _confidences(files, times_s))
        return ScoredModel(files.name, replace(scores, phases=tuple(truth.phases)), answers, files.offline)

    return [[run(source) for source in seeds] for seeds in found.recipes], warnings


def _check_lengths(
    where: str, truth: Aligned, predicted: Aligned, unanswered_s: np.ndarray, settings: IngestSettings
) -> bool:
    """Refuse any gap but a short one at the very end. True if there is such a gap, on either side."""
    end_s, tolerance_s = predicted.labels.phases[-1].end_s, settings.label_tolerance_s
    true_end_s = truth.labels.phases[-1].end_s
    lengths = f"{where} is predicted up to {end_s:.2f} s, but its truth ends at {true_end_s:.2f} s"
    if len(unanswered_s) and unanswered_s[0] < end_s - 1e-6:
        raise SurglakeError(f"{where} has no prediction at {unanswered_s[0]:g} s, which is labelled")
    if len(unanswered_s) and unanswered_s[-1] - end_s >= tolerance_s:
        raise SurglakeError(f"{lengths}. {_RATE_ADVICE}")
    # Labels given as segments may stop before the video does; labels given per sample say how long it is.
    over_s = end_s - (predicted.step_s or 0) - truth.duration_s if truth.step_s else -1
    if over_s > tolerance_s:
        raise SurglakeError(f"{lengths}. {_RATE_ADVICE}")
    return len(unanswered_s) > 0 or over_s > -1e-6


def _confidences(files: PredictionFiles, times_s: dict[str, np.ndarray]) -> dict[str, np.ndarray] | None:
    if not times_s.keys() <= files.confidences.keys():
        return None
    return {video: _confidence_at(files, video, times) for video, times in times_s.items()}


def _confidence_at(files: PredictionFiles, video: str, times_s: np.ndarray) -> np.ndarray:
    given_s, values = files.confidences[video]
    return values[np.searchsorted(given_s, times_s + 1e-6) - 1]

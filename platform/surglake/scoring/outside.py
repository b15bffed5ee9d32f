"""Anyone's prediction files against a lake's labels, alone or paired with its models."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from surglake.lake import Lake
from surglake.readers import LabelFiles
from surglake.readers.alignment import Aligned
from surglake.scoring.coverage import failed_at_ingest
from surglake.scoring.folders import Folders, read_folders, sample_times, score_files
from surglake.scoring.models import names_for, true_phases
from surglake.scoring.result import Result, listed
from surglake.storage import Location
from surglake_schemas.errors import SurglakeError
from surglake_schemas.procedures import CATARACTS_STEPS
from surglake_schemas.records import Dataset, Interval, Labels
from surglake_schemas.settings.ingest import IngestSettings


@dataclass(frozen=True)
class OutsidePredictions:
    dataset: Dataset
    split: str
    labelled: Mapping[str, Sequence[Interval]]
    """The split's videos that have true phases."""
    failed: Sequence[str]
    """Those of its videos that could not be loaded."""
    truth: LabelFiles
    """Of every split, so that a file about another split's video is not taken for a stray."""
    folders: Folders
    settings: IngestSettings

    @classmethod
    def read(
        cls,
        lake: Lake,
        dataset: Dataset,
        split: str,
        recipes: Sequence[Sequence[Location]],
        settings: IngestSettings,
        predictions_fps: float | None,
    ) -> "OutsidePredictions":
        """Unless told otherwise, frame numbers count the videos' own frames, and the grid is the lake's."""
        labelled = true_phases(lake, dataset.dataset, split)
        videos, aligned = {video.video_id: video for video in lake.videos(dataset.dataset)}, {}
        for video_id, phases in true_phases(lake, dataset.dataset, "all").items():
            video = videos[video_id]
            step_s = 1 / (video.native_fps or video.sampling.fps)
            aligned[video_id] = Aligned(Labels(phases), video.duration_s or phases[-1].end_s, step_s)
        if "fps" not in settings.model_fields_set:
            settings = settings.model_copy(update={"fps": max(videos[v].sampling.fps for v in labelled)})
        native_rates = {videos[video_id].native_fps for video_id in labelled}
        has_one_rate = len(native_rates) == 1 and dataset.phases != list(CATARACTS_STEPS)
        their_fps = predictions_fps or settings.source_fps or (native_rates.pop() if has_one_rate else None)
        truth = LabelFiles(dataset.phases, aligned, [])
        folders = read_folders(recipes, truth, settings, their_fps, dataset)
        failed = failed_at_ingest(lake, dataset.dataset, split)
        return cls(dataset, split, labelled, failed, truth, folders, settings)

    def require(self, videos: Sequence[str]) -> None:
        self.folders.require(videos)

    def alone(self, protocol: str) -> Result:
        """On those of the split's videos that the files cover."""
        videos = self.folders.covered(self.labelled)
        if not videos:
            raise SurglakeError(
                f"The files predict {listed(self.folders.covered(self.truth.videos))}, but no labelled video "
                f"of split {self.split}: choose another with the option `split`"
            )
        times_s = {v: sample_times(self.truth.videos[v], self.settings.fps) for v in videos}
        phases = self.dataset.phases
        runs, warnings = score_files(
            self.folders,
            self.truth,
            times_s,
            self.settings,
            protocol,
            names_for(protocol, phases, self.dataset),
        )
        warnings += self._left_out()
        if (wanted := len(self.labelled) + len(self.failed)) > len(videos):
            warnings.append(
                f"Scored the {len(videos)} videos that have predictions and truth, of {wanted} in the split."
            )
        truths = {video: self.labelled[video] for video in videos}
        return Result(runs, self.dataset.dataset, self.split, phases, truths, warnings)

    def beside(self, models: Result) -> Result:
        """On the very samples of the first model."""
        answers = models.runs[0].answers
        runs, warnings = score_files(
            self.folders,
            replace(self.truth, phases=list(models.names)),
            {video: answers[video].times_s for video in models.videos},
            self.settings.model_copy(update={"fps": answers[models.videos[0]].fps}),
            models.protocol,
            names_for(models.protocol, models.names, self.dataset),
        )
        taken = {run.name for run in models.runs}  # `export` names a folder after its model.
        runs = [
            [replace(r, name=f"{r.name} (files)") if r.name in taken else r for r in seeds] for seeds in runs
        ]
        warnings = [*models.warnings, *warnings, *self._left_out()]
        return replace(models, recipes=[*models.recipes, *runs], warnings=warnings)

    def _left_out(self) -> list[str]:
        others = [video for video in self.folders.covered(self.truth.videos) if video not in self.labelled]
        return [f"The files also predict {listed(others)}, outside split {self.split}."] if others else []

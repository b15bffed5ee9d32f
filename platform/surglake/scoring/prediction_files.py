"""A folder of anyone's predictions, in the truth's terms: its video ids, its phase names and seconds."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from surglake.lake.names import dataset_names, match_names
from surglake.readers import LabelFiles, read_labels
from surglake.readers.alignment import Aligned
from surglake.readers.folder import Folder
from surglake.readers.layouts import cataracts
from surglake.readers.names import VideoNames, fold
from surglake.readers.sheets.sheet import SHEET_SUFFIXES, read_sheets
from surglake.readers.sheets.times import decimal_mark, parse_times
from surglake.scoring.result import listed
from surglake.storage import Location
from surglake_schemas.errors import SurglakeError
from surglake_schemas.footage import UNSEEN
from surglake_schemas.procedures import CATARACTS_STEPS
from surglake_schemas.records import Dataset, Interval, Labels
from surglake_schemas.settings.ingest import IngestSettings

_OUR_COLUMNS = {
    "time": [fold("time_s")],
    "confidence": ["confidence"],
    "mode": ["mode"],
    "footage": ["footage"],
}


@dataclass
class PredictionFiles:
    name: str
    videos: dict[str, Aligned] = field(default_factory=dict)
    confidences: dict[str, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)
    """Times and values, for the videos whose files have them. NaN where no surgery was on screen."""
    offline: bool = False
    warnings: list[str] = field(default_factory=list)


def read_predictions(
    source: Location, name: str, truth: LabelFiles, settings: IngestSettings, dataset: Dataset | None = None
) -> PredictionFiles:
    counts_true_frames = False
    if truth.phases == list(CATARACTS_STEPS):
        # That challenge's files give step numbers, and count each video's own frames.
        counts_true_frames = settings.source_fps is None
        numbers = {str(number): step for number, step in enumerate(CATARACTS_STEPS)}
        update = {
            "phase_names": numbers | settings.phase_names,
            "source_fps": settings.source_fps or cataracts.FPS,
        }
        settings = settings.model_copy(update=update)
    read = read_labels(source, settings)
    files = PredictionFiles(name, offline=source.name.endswith("-offline"))
    ids = VideoNames()
    for video_id in truth.videos:
        ids.add(video_id, video_id)
    strays = []
    for theirs, aligned in read.videos.items():
        matches = ids.find(theirs)
        if len(matches) != 1:
            strays.append(theirs)
            continue
        [video_id] = matches
        if video_id in files.videos:
            raise SurglakeError(f"{name} holds two sets of predictions for {video_id}: keep one")
        true_step_s, stretch = truth.videos[video_id].step_s, 1.0
        if counts_true_frames and true_step_s and np.isclose(aligned.step_s or 0, 1 / cataracts.FPS):
            stretch = true_step_s * cataracts.FPS
        files.videos[video_id] = _translated(aligned, _renames(aligned, truth, name, dataset), stretch)
    if not files.videos:
        raise SurglakeError(
            f"{name} predicts {listed(strays)}, but the truth has {listed(list(truth.videos))}"
        )
    if strays:
        files.warnings.append(f"{name} also predicts {listed(strays)}, for which there is no truth.")
    _read_our_columns(source, ids, files)
    return files


def _renames(aligned: Aligned, truth: LabelFiles, name: str, dataset: Dataset | None) -> dict[str, str]:
    used = {interval.name for interval in aligned.labels.phases}
    renames = dataset_names(used, dataset) if dataset else match_names(used, truth.phases)
    if unknown := sorted(theirs for theirs, ours in renames.items() if ours not in truth.phases):
        raise SurglakeError(
            f"{name} predicts {listed(unknown)}, but the truth's phases are {', '.join(truth.phases)}. "
            f"Phases match by name: say what each means with the setting `phase_names.{unknown[0]}=NAME`"
        )
    return renames


def _translated(aligned: Aligned, renames: Mapping[str, str], stretch: float) -> Aligned:
    phases = (
        Interval(i.start_s * stretch, i.end_s * stretch, renames[i.name]) for i in aligned.labels.phases
    )
    return replace(aligned, labels=Labels(tuple(phases)), duration_s=aligned.duration_s * stretch)


def _read_our_columns(source: Location, ids: VideoNames, files: PredictionFiles) -> None:
    """The CSV that `predict` writes also gives confidences, and says whether its model looked ahead."""
    for entry in (entry for entry in Folder.of(source).entries if entry.suffix in SHEET_SUFFIXES):
        for sheet in read_sheets(entry, _OUR_COLUMNS, lambda found: "time" in found and len(found) > 1):
            files.offline |= "offline" in map(fold, set(sheet["mode"]))
            if "confidence" not in sheet:
                continue
            mark = decimal_mark([*sheet["time"], *sheet["confidence"]])
            times_s, confidence = (parse_times(sheet[role], 1.0, mark)[0] for role in ("time", "confidence"))
            is_unseen = np.isin(sheet["footage"], UNSEEN) if "footage" in sheet else False
            if len(wrong := np.flatnonzero(~((confidence <= 1) | is_unseen))):
                files.warnings.append(
                    f"There is no calibration error: the confidence in {sheet.where(int(wrong[0]))} is not a "
                    "number from 0 to 1."
                )
                continue
            order = times_s.argsort()
            for video_id in ids.find(entry.path.stem):
                files.confidences[video_id] = times_s[order], confidence[order]

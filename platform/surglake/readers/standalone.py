"""Labels or predictions straight from their files, with no lake."""

from dataclasses import dataclass

from surglake.readers.alignment import Aligned, align, frame_clock
from surglake.readers.fit import Length, doubts
from surglake.readers.folder import Folder
from surglake.readers.layouts.cholec80 import FPS
from surglake.readers.layouts.detection import read_collection
from surglake.storage import Location
from surglake.video import probe
from surglake_schemas.errors import SurglakeError
from surglake_schemas.procedures import M2CAI16_PHASES
from surglake_schemas.settings.ingest import IngestSettings


@dataclass(frozen=True)
class LabelFiles:
    phases: list[str]
    videos: dict[str, Aligned]
    """By id; only those with phase labels."""
    warnings: list[str]


def read_labels(
    source: Location, settings: IngestSettings | None = None, *, predictions: bool = True
) -> LabelFiles:
    """One file, or a folder in any layout that `ingest` reads. Any problem raises, naming them all.

    Without `predictions`, rows that a model made are left out, as `ingest` does.
    """
    settings = settings or IngestSettings()
    collection = read_collection(Folder.of(source), settings, predictions=predictions)
    videos, problems, warnings = {}, list(collection.problems), list(collection.warnings)
    lengths = {}
    for video_id, recording in collection.recordings.items():
        if recording.phases and not recording.problems:
            if not recording.content and set(collection.phases) <= set(M2CAI16_PHASES):
                recording.source_fps = recording.source_fps or FPS
            try:
                infos = [probe(file.location) for file in recording.videos]
                duration_s = sum(info.duration_s for info in infos) or None
                if duration_s:
                    lengths[video_id] = Length(duration_s, infos[0].native_fps)
                videos[video_id] = align(
                    recording, frame_clock(recording, infos, settings), duration_s, settings
                )
                warnings += [f"{video_id}: {w}" for w in (*recording.warnings, *videos[video_id].warnings)]
            except SurglakeError as error:
                recording.problems.append(str(error))
        problems += [f"{video_id}: {problem}" for problem in recording.problems]
    doubtful = doubts(collection.recordings, lengths, settings)
    problems += [f"{video_id}: {why}" for video_id, why in doubtful.items() if video_id in videos]
    if problems or not videos:
        raise SurglakeError("\n".join(problems) or f"Found no phase labels in {source}")
    return LabelFiles(collection.phases, videos, warnings)

"""The public datasets that have one per-frame phase file for each video."""

from collections.abc import Mapping
from dataclasses import replace

from surglake.readers.collection import Collection
from surglake.readers.folder import Entry, Folder
from surglake.readers.label_columns import read_label_sheets
from surglake.readers.label_sheets import LabelSheet
from surglake_schemas.errors import SurglakeError
from surglake_schemas.settings.ingest import IngestSettings


def attach_frame_labels(
    collection: Collection, folder: Folder, files: Mapping[Entry, str], fps: float, settings: IngestSettings
) -> None:
    """`files` gives each file's video. A file that cannot be read fails only that video."""

    def read(entry: Entry) -> LabelSheet | str:
        try:
            sheets = read_label_sheets(entry, settings)
            if not sheets:
                return f"{entry.path} has no labels under a header such as Frame, Phase"
            return LabelSheet(sheets[0], settings)
        except SurglakeError as error:
            return str(error)

    owners = collection.owners(files)
    for entry, labels in folder.read_each(read, owners):
        recording = owners[entry]
        recording.source_fps = fps
        if isinstance(labels, str):
            recording.problems.append(labels)
        elif annotation := labels.annotate(list(range(len(labels.sheet.lines))), recording):
            if recording.phases and recording.phases.intervals != annotation.intervals:
                recording.problems.append(f"{recording.phases.file} and {entry.path} label it differently")
            recording.phases = replace(annotation, covers_video=annotation.step is not None)

"""The public datasets that have one per-frame phase file for each video."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from surglake.readers.collection import Collection
from surglake.readers.folder import Entry, Folder
from surglake.readers.records import Recording
from surglake.readers.sheets.label_columns import read_label_sheets
from surglake.readers.sheets.label_sheets import LabelSheet
from surglake.readers.sheets.sheet import Sheet
from surglake_schemas.errors import SurglakeError
from surglake_schemas.settings.ingest import IngestSettings


def attach_frame_labels(
    collection: Collection,
    folder: Folder,
    files: Mapping[Entry, str],
    fps: float | None,
    settings: IngestSettings,
    read_file: Callable[[Entry, IngestSettings], list[Sheet]] = read_label_sheets,
) -> None:
    """`files` gives each file's video. A file that cannot be read fails only that video."""

    def read(entry: Entry) -> LabelSheet | str:
        try:
            sheets = read_file(entry, settings)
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


def name_phases(recording: Recording, names: Mapping[int, str], kind: str) -> None:
    """Put names in place of numbers. `kind` is what the dataset calls its phases."""
    if phases := recording.phases:
        by_text = {str(number): name for number, name in names.items()}
        named = tuple(
            i._replace(name=by_text.get(i.name.removesuffix(".0"), i.name)) for i in phases.intervals
        )
        recording.phases = replace(phases, intervals=named)
        for name in sorted({i.name for i in named if i.name.lstrip("-").isdigit()}):
            recording.problems.append(
                f"{phases.places[name]}: {kind} are numbered {min(names)} to {max(names)}, not {name}"
            )

"""The layout of MS-TCN and its successors: `features/a.npy`, `groundTruth/a.txt` and `splits/*.bundle`."""

from pathlib import PurePosixPath

from surglake.readers.collection import Collection
from surglake.readers.folder import Entry, Folder
from surglake.readers.layouts.frame_labels import attach_frame_labels, name_phases
from surglake.readers.media import find_media
from surglake.readers.names import SPLIT_NAMES, tidy
from surglake.readers.sheets.headerless import is_name_list, read_name_list
from surglake.readers.sheets.sheet import read_text
from surglake_schemas.errors import SurglakeError
from surglake_schemas.settings.ingest import IngestSettings

_TRUTH = r"ground_?truth/([^/]+)\.txt"
_MAPPING = r"mapping\.txt"
_BUNDLES = rf"({'|'.join(SPLIT_NAMES)})(?:\.split(\d+))?\.bundle"
LABEL_FILES = f"{_TRUTH}|{_MAPPING}"


def matches(folder: Folder) -> bool:
    return any(is_name_list(entry) for entry, _ in folder.matching(_TRUTH)[:3])


def read(folder: Folder, settings: IngestSettings) -> Collection:
    collection = find_media(folder, by_file_name=True)
    fps = settings.source_fps or settings.features_fps
    if fps is None and not any(recording.videos for recording in collection.recordings.values()):
        if "fps" not in settings.model_fields_set:
            raise SurglakeError(
                "The lines in groundTruth come with no rate: give one, such as the option `source_fps=1`"
            )
        fps = settings.fps
    names = {
        int(parts[0]): tidy(parts[1])
        for entry, _ in folder.matching(_MAPPING)[:1]
        for parts in (line.split(maxsplit=1) for line in read_text(entry).splitlines())
        if len(parts) == 2 and parts[0].isdecimal()
    }
    collection.phases = [names[number] for number in sorted(names)]
    files = {entry: match[1] for entry, match in folder.matching(_TRUTH)}
    attach_frame_labels(collection, folder, files, fps, settings, lambda entry, _: [read_name_list(entry)])
    for recording in collection.recordings.values():
        recording.features_fps = fps
        if names and not any(name.isdigit() for name in names.values()):
            name_phases(recording, names, "phases")
    _split(collection, folder, settings.split_number)
    return collection


def _split(collection: Collection, folder: Folder, number: int) -> None:
    bundles = {entry: (match[1], int(match[2] or 1)) for entry, match in folder.matching(_BUNDLES)}
    chosen: dict[Entry, str] = {entry: word for entry, (word, fold) in bundles.items() if fold == number}
    if bundles and not chosen:
        raise SurglakeError(f"There is no train.split{number}.bundle: check split_number")
    for entry, word in chosen.items():
        split = SPLIT_NAMES[word.lower()]
        for line in filter(None, map(str.strip, read_text(entry).splitlines())):
            if recording := collection.find(PurePosixPath(line).name.removesuffix(".txt")):
                if recording.split not in (None, split):
                    recording.problems.append(
                        f"{entry.path} puts it in {split}, but it is in {recording.split}"
                    )
                recording.split = split

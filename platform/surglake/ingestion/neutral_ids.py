"""Ids and pseudonyms in place of the names in a source. What links the two goes to the key, not the lake."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from surglake.ingestion.report import IngestReport
from surglake.lake import Lake
from surglake.readers.collection import Collection
from surglake.readers.id_key import IdKey, locked_key
from surglake.readers.names import VideoNames, fold
from surglake.readers.records import Identity, Recording
from surglake.storage import Location
from surglake_schemas.errors import UsageError
from surglake_schemas.records import PSEUDONYM_PREFIX, Dataset, Video

_TELLING_LENGTH = 5


class NeutralIds:
    def __init__(self, lake: Lake, dataset: Dataset, stored: Mapping[str, Video], given: str | None) -> None:
        """A dataset remembers where its key is, so that forgetting the option lets no name in."""
        self._dataset, self._stored = dataset, stored
        self._original_ids: dict[str, str] = {}
        self.location = Location.of(where) if (where := given or dataset.key_file) else None
        if self.location and not self.location.is_local:
            raise UsageError("Keep the key on a disk that few can read, and not in a bucket")
        if self.location and self.location.suffix != ".csv":
            raise UsageError(f"The key is a sheet: end its name in .csv, unlike {self.location.name}")
        if self.location and Path(self.location.path).resolve().is_relative_to(
            os.path.realpath(lake.root.uri)
        ):
            raise UsageError(f"The key says who the patients are: keep it outside the lake {lake.root}")
        rows = IdKey(self.location).rows if self.location else []
        self._rows = [row for row in rows if row.dataset == dataset.dataset]
        self._known_ids = {row.video_id for row in self._rows}
        self._is_missing = bool(dataset.key_file and stored and not self._known_ids)
        if given and self._is_missing:
            raise self._missing()

    def give(
        self, collection: Collection, folder: Location, is_named_after_folder: bool, dry_run: bool
    ) -> None:
        if self.location is None:
            return
        has_pixels = any(recording.videos or recording.stills for recording in collection.recordings.values())
        if not has_pixels and any(video.max_short_side_px for video in self._stored.values()):
            self._follow(collection)
            return
        if self._is_missing:
            raise self._missing()
        with locked_key(self.location) as key:
            for name, recording in list(collection.recordings.items()):
                if name in self._known_ids:
                    self._leave_patient(recording, collection)
                    continue
                identity = recording.identity or Identity(recording.patient or "")
                if is_named_after_folder:
                    _check_folder_name(folder, name, identity)
                row = key.name(self._dataset.dataset, name, recording.source or "", identity)
                renamed = collection.merge([recording], row.video_id)
                renamed.has_neutral_id = True
                # A source that says nothing of a video leaves its stored description alone.
                if collection.has_video_sheet or any(identity):
                    renamed.patient = row.pseudonym or None
                self._original_ids[row.video_id] = name
            if not dry_run:
                key.save()
        collection.gives_ids = True

    def names_of(self, video_ids: Iterable[str]) -> VideoNames:
        """Finds these videos by their ids, by those that a sheet gave them, and by their files' names."""
        names = VideoNames(ids := set(video_ids))
        for name, video_id in {row.original_id: row.video_id for row in self._rows}.items():
            if video_id in ids:
                names.add(name, video_id)
        # What is said of the first of several parts does not hold for the whole.
        whole = (row for row in self._rows if row.video_id in ids and row.video_id in self._stored)
        files = [
            (Location(r.file).stem, r.video_id) for r in whole if not self._stored[r.video_id].part_hashes
        ]
        for name, video_id in [file for file in files if file[0] and not names.find(file[0])]:
            names.add(name, video_id)
        return names

    def notices(self, collection: Collection) -> list[str]:
        if self.location:
            return [
                f"{self.location} is the key to the neutral ids. Keep it safe and back it up: without it, "
                "no video can be added or traced to its patient"
            ] * (not self._dataset.key_file)
        recordings = [] if self._stored else collection.recordings.values()
        said = []
        if not all(recording.has_neutral_id for recording in recordings):
            said.append(
                "File names will be stored in the lake, and shown on the page and in reports. If they name "
                "patients, use the option `neutral_ids=KEY.csv`"
            )
        if any(r.patient and not r.patient.startswith(PSEUDONYM_PREFIX) for r in recordings):
            said.append("Patient ids will be stored as given. The option `neutral_ids` stores pseudonyms")
        return said

    def name_failures(self, report: IngestReport) -> None:
        """A neutral id does not tell which file to mend. The report is not stored."""
        for video_id in report.failed.keys() & self._original_ids.keys():
            report.failed[video_id] += f" (it is {self._original_ids[video_id]})"

    def _follow(self, collection: Collection) -> None:
        """Labels that come alone may name a video as its file does. They make no new id."""
        names = self.names_of(self._stored)
        for name, recording in list(collection.recordings.items()):
            found = list(names.find(name))
            if len(found) == 1:
                renamed = recording if found == [name] else collection.merge([recording], found[0])
                self._leave_patient(renamed, collection)

    def _leave_patient(self, recording: Recording, collection: Collection) -> None:
        """For a recording that has its neutral id already."""
        row = self._stored.get(recording.video_id) if collection.has_video_sheet else None
        recording.has_neutral_id, recording.patient = True, row.patient if row else None

    def _missing(self) -> UsageError:
        return UsageError(
            f"{self.location} is not the key of {self._dataset.dataset!r}, which was last at "
            f"{self._dataset.key_file}. Give the key's place as the option `neutral_ids`. If it is lost, "
            "load the videos as a new dataset"
        )


def _check_folder_name(folder: Location, original_id: str, identity: Identity) -> None:
    """Recorders make a folder for each patient, and name the files in it alike."""
    name, original = fold(folder.name), fold(original_id)
    clues = [original, *map(fold, (identity.patient, identity.number, *identity.name.split()))]
    is_repeated = len(name) >= _TELLING_LENGTH and name in original and name.rstrip("s") != "video"
    if is_repeated or any(len(clue) >= _TELLING_LENGTH and clue in name for clue in clues):
        raise UsageError(
            f"The folder's name, {folder.name!r}, may be a patient's: "
            "name the dataset with the option `dataset`"
        )

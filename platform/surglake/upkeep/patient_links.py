"""From the id by which a hospital knows a patient to their pseudonyms, through files outside the lake."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from surglake.lake import Lake
from surglake.readers.folder import Folder
from surglake.readers.id_key import IdKey, name_key
from surglake.readers.names import VideoNames, tidy
from surglake.readers.records import Identity
from surglake.readers.sheets.case_details import CaseDetails
from surglake.readers.sheets.video_sheets import read_any_video_sheet
from surglake.storage import Location
from surglake.upkeep.subject import VideoName
from surglake_schemas.errors import SurglakeError, UsageError
from surglake_schemas.http import LIVE_DATASET
from surglake_schemas.records import PSEUDONYM_PREFIX, Video, fingerprint, patient_key


@dataclass(frozen=True)
class Link:
    """One row of a key or of a `videos.csv`."""

    file: Location
    video: VideoName
    pseudonym: str
    identity: Identity
    names: tuple[str, ...] = ()
    """What the video's files are called."""
    source: str = ""

    def is_of(self, patient: str) -> bool:
        ids = filter(None, (self.identity.patient, self.identity.number, self.pseudonym))
        has_name = name_key(patient) == name_key(self.identity.name)
        return has_name or patient_key(patient) in map(patient_key, ids)


@dataclass
class Links:
    rows: list[Link] = field(default_factory=list)
    unread: list[str] = field(default_factory=list)
    """Datasets that have pseudonyms, and whose key is not at hand."""

    def of(self, patient: str) -> list[Link]:
        """Theirs, also where a file knows them by the hospital's number alone."""
        found = [row for row in self.rows if row.is_of(patient)]
        numbers = {patient_key(row.identity.number) for row in found} - {""}
        pseudonyms = {row.pseudonym for row in found} - {""}
        is_twice_in_a_dataset = len({(row.video[0], row.pseudonym) for row in found if row.pseudonym}) > len(
            {row.video[0] for row in found}
        )
        if len(pseudonyms) > 1 and (len(numbers) > 1 or is_twice_in_a_dataset):
            choices = sorted({f"{row.pseudonym} in {row.video[0]}" for row in found})
            raise UsageError(
                f"{patient!r} stands for several patients ({', '.join(choices)}): give the pseudonym, or the "
                "hospital's number"
            )
        if len(pseudonyms) == 1:
            found = [row for row in self.rows if row in found or row.pseudonym in pseudonyms]
            numbers = {patient_key(row.identity.number) for row in found} - {""}
        if patient.startswith(PSEUDONYM_PREFIX):
            return found
        return [row for row in self.rows if row in found or patient_key(row.identity.number) in numbers]


def read_links(lake: Lake, videos: Sequence[Video], given: Sequence[Location]) -> Links:
    """From `given`, the keys that the datasets remember, and the sheets beside the videos' files."""
    datasets, links = {video.dataset for video in videos}, Links()
    keys = {Location(row.key_file) for row in lake.datasets() if row.key_file}
    for file in given:
        file.stat()
    for file in dict.fromkeys([*given, *(key for key in sorted(keys) if key.exists())]):
        try:
            rows = IdKey(file).rows
        except UsageError:
            links.rows += _from_sheet(file, videos)
            continue
        links.rows += [
            Link(
                file,
                (r.dataset, r.video_id),
                r.pseudonym,
                r.identity,
                (r.original_id, Location(r.file).stem),
                r.file,
            )
            for r in rows
        ]
    keyed = {row.video[0] for row in links.rows}
    for sheet in _video_sheets(video for video in videos if video.dataset not in keyed):
        with suppress(SurglakeError, OSError):  # If it matters, its dataset is `unread`.
            theirs = [video for video in videos if video.source_key == fingerprint(sheet.parent.uri)]
            links.rows += _from_sheet(sheet, theirs)
    pseudonymous = {v.dataset for v in videos if (v.patient or "").startswith(PSEUDONYM_PREFIX)}
    links.unread = sorted(datasets & pseudonymous - {row.video[0] for row in links.rows} - {LIVE_DATASET})
    return links


def files_naming(links: Sequence[Link], videos: Iterable[Video]) -> list[str]:
    """The files that these rows are from, and the `videos.csv` that a key's rows were copied from."""
    sources = {row.video: row.source for row in links if row.source}
    keyed = [replace(v, source=sources[name]) for v in videos if (name := (v.dataset, v.video_id)) in sources]
    return sorted({file.uri for file in (*(row.file for row in links), *_video_sheets(keyed))})


def _video_sheets(videos: Iterable[Video]) -> list[Location]:
    """Those of the folders that these were ingested from, as far as they are still there."""
    sheets = []
    for folder in _source_folders(videos):
        with suppress(SurglakeError, OSError):
            entries = Folder(folder, []).with_sheets_beside().entries
            sheets += [entry.file.location for entry in entries if entry.path.stem.lower() == "videos"]
    return sheets


def _source_folders(videos: Iterable[Video]) -> list[Location]:
    """A video has the digest of the folder that was ingested, which is one of those above its file."""
    found: dict[str | None, Location] = {}
    for video in videos:
        place = Location(video.source or "")
        while video.source_key not in found and place.name:
            if fingerprint(place.uri) == video.source_key:
                found[video.source_key] = place
            place = place.parent
    return list(found.values())


def _from_sheet(file: Location, videos: Sequence[Video]) -> list[Link]:
    """A sheet names no dataset. It speaks of those that came from its folder, or that have its patients."""
    sheet = read_any_video_sheet(file)
    links = []
    for dataset in sorted({video.dataset for video in videos}):
        details = CaseDetails(sheet, dataset)
        patients = {details.patient(row) for row in range(len(sheet.lines))} - {None}
        held = {video.video_id: video for video in videos if video.dataset == dataset}
        if not any(
            v.source_key == fingerprint(file.parent.uri) or v.patient in patients for v in held.values()
        ):
            continue
        names = VideoNames(held)
        for row, identity in enumerate(details.identities):
            name = tidy(sheet["id"][row] or sheet["video"][row])
            if not any(identity):
                continue
            found = [*names.find(name)]
            # Loose spellings could take the row of an erased video for another's.
            is_held = len(found) == 1 and (
                held[found[0]].patient in (None, details.patient(row)) or found == [name]
            )
            patient = (held[found[0]].patient if is_held else None) or details.patient(row) or ""
            video_id = found[0] if is_held else Location(name).stem
            links.append(
                Link(file, (dataset, video_id), patient, identity, (Location(sheet["video"][row]).stem,))
            )
    return links

"""The key to a lake's neutral ids: a sheet, kept elsewhere, that says whose each video is."""

import csv
import fcntl
import os
import re
import secrets
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath
from typing import NamedTuple

from surglake.readers.folder import Entry
from surglake.readers.records import Identity
from surglake.readers.sheets.sheet import read_sheets
from surglake.storage import Location
from surglake_schemas.errors import UsageError
from surglake_schemas.records import PSEUDONYM_PREFIX, patient_key


class KeyRow(NamedTuple):
    dataset: str
    video_id: str
    pseudonym: str
    original_id: str
    """What the video would have been called."""
    file: str
    patient: str
    patient_number: str
    patient_name: str
    born: str

    @property
    def identity(self) -> Identity:
        return Identity(self.patient, self.patient_number, self.patient_name, self.born)


class IdKey:
    """Rows are only ever added, so an id that the lake has held can always be traced."""

    def __init__(self, location: Location) -> None:
        self.location = location
        self.rows: list[KeyRow] = []
        self._notes: dict[str, list[str]] = {}
        """Columns that its keeper has added."""
        self._videos: dict[tuple[str, str], list[KeyRow]] = defaultdict(list)
        self._patients: dict[tuple[int, str], list[KeyRow]] = defaultdict(list)
        if location.exists() and location.stat().size:
            self._read()
        self._saved_rows = len(self.rows)

    def name(self, dataset: str, original_id: str, file: str, identity: Identity) -> KeyRow:
        """The video's row. Another patient's file gets a new id, though a recorder gave it the same name."""
        pseudonym = self._pseudonym(dataset, identity)
        known = [*self._videos[dataset, original_id], *(self._videos[dataset, file] if file else ())]
        same = [row for row in known if not pseudonym or row.pseudonym in ("", pseudonym)]
        if same and not pseudonym:
            pseudonym, identity = same[-1].pseudonym, same[-1].identity
        video_id = same[-1].video_id if same else f"v-{secrets.token_hex(5)}"
        row = KeyRow(dataset, video_id, pseudonym, original_id, file, *identity)
        if row not in known:
            self._add(row)
        return row

    def save(self) -> None:
        if len(self.rows) == self._saved_rows:
            return
        # A new temporary file is readable by its owner alone.
        with tempfile.NamedTemporaryFile(
            "w", encoding="utf-8-sig", newline="", dir=self.location.parent.path, prefix=".", delete=False
        ) as file:
            if self.location.exists():
                os.chmod(file.name, os.stat(self.location.path).st_mode)
            writer = csv.writer(file)
            writer.writerow([*KeyRow._fields, *self._notes])
            for number, row in enumerate(self.rows):
                notes = (cells[number] if number < len(cells) else "" for cells in self._notes.values())
                writer.writerow([*(re.sub(r"^(?=[=+@-])", "'", cell) for cell in row), *notes])
        Location(file.name).sync()
        os.replace(file.name, os.path.realpath(self.location.path))
        self.location.sync()
        self._saved_rows = len(self.rows)

    def _read(self) -> None:
        roles = {f"key {name}": (name.replace("_", ""),) for name in KeyRow._fields}
        entry = Entry(PurePosixPath(self.location.name), self.location.stat())
        sheets = read_sheets(entry, roles, lambda found: found >= roles.keys())
        if not sheets:
            raise UsageError(f"{self.location} is not a key that ingest wrote: name that key, or a new file")
        for cells in zip(*(sheets[0][role] for role in roles), strict=True):
            self._add(KeyRow(*(re.sub(r"^'(?=[=+@-])", "", cell) for cell in cells)))
        self._notes = {sheets[0].header[i]: sheets[0].columns[i] for i in sheets[0].unused}

    def _add(self, row: KeyRow) -> None:
        self.rows.append(row)
        for name in {row.original_id, row.file} - {""}:
            self._videos[row.dataset, name].append(row)
        for clue in _clues(row.identity).items():
            self._patients[clue].append(row)

    def _pseudonym(self, dataset: str, identity: Identity) -> str:
        ours = _clues(identity)
        for row in (row for clue in ours.items() for row in self._patients[clue]):
            theirs = _clues(row.identity)
            # A study's own patient ids count within its dataset, and the hospital's numbers between datasets.
            order = (_PATIENT, _NUMBER, _NAME) if row.dataset == dataset else (_NUMBER, _PATIENT, _NAME)
            decisive = next(clue for clue in order if clue in ours and clue in theirs)
            if ours[decisive] == theirs[decisive]:
                return row.pseudonym
        return PSEUDONYM_PREFIX + secrets.token_hex(6) if ours else ""


_PATIENT, _NUMBER, _NAME = range(3)


def _clues(identity: Identity) -> dict[int, str]:
    name = identity.name and f"{name_key(identity.name)} {patient_key(identity.born)}"
    clues = {_PATIENT: patient_key(identity.patient), _NUMBER: patient_key(identity.number), _NAME: name}
    return {kind: clue for kind, clue in clues.items() if clue}


def name_key(name: str) -> str:
    """Equal for `Doe, Jane` and `JANE DOE`."""
    return " ".join(sorted(patient_key(name).split()))


@contextmanager
def locked_key(location: Location) -> Iterator[IdKey]:
    """Two ingests at once must not give one video two ids."""
    location.parent.make_folder()
    descriptor = os.open(location.parent.path, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield IdKey(location)
    finally:
        os.close(descriptor)

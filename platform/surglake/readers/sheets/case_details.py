"""What a list of cases may put in the lake about each, and what it must keep out."""

import re
from collections import defaultdict
from collections.abc import Iterable

from natsort import natsorted

from surglake.readers.months import months_of
from surglake.readers.names import fold, tidy
from surglake.readers.records import Identity
from surglake.readers.sheets.personal_columns import Kind, are_names, is_blank, kind_of_column
from surglake.readers.sheets.sheet import Sheet
from surglake_schemas.records import PSEUDONYM_PREFIX, fingerprint, patient_key

_OWN_ROLES = ("video", "id", "part", "patient", "split")
"""The lake has its own place for these, or none."""


class CaseDetails:
    def __init__(
        self, sheet: Sheet, dataset: str = "", keep_columns: Iterable[str] = (), hides_patients: bool = False
    ) -> None:
        """`hides_patients` says that a key will put pseudonyms and ids in place of the sheet's."""
        self._sheet, wanted = sheet, set(map(fold, keep_columns))
        own = {sheet.roles[role]: role for role in _OWN_ROLES if role in sheet}
        named = {i for i, title in enumerate(sheet.header) if title and fold(title) in wanted}
        self._kinds: dict[int, Kind] = {
            i: kind
            for i, title in enumerate(sheet.header)
            if title and i not in own and (kind := kind_of_column(title, sheet.columns[i]))
        }
        for position, role in own.items():
            if role == "patient" and are_names([cell for cell in sheet["patient"] if cell]):
                self._kinds[position] = "name"
            elif role in ("patient", "id") and hides_patients:
                self._kinds[position] = "other" if role == "patient" else "code"
        self._has_patients = "patient" in sheet and self._kinds.get(sheet.roles["patient"]) != "name"
        self._metadata = {
            i: sheet.columns[i]
            for i, title in enumerate(sheet.header)
            if i in named or (title and i not in own and i not in self._kinds)
        }
        self._withheld = {i: kind for i, kind in self._kinds.items() if i not in named}
        for i in (i for i, kind in self._withheld.items() if kind == "date"):
            self._metadata[i] = [month or "" for month in months_of(sheet.columns[i])]
        self.identities = [self._identity(row) for row in range(len(sheet.lines))]
        self._pseudonyms = self._grouped(dataset)
        self._hides_patients = hides_patients

    def metadata(self, row: int) -> dict[str, str]:
        header = self._sheet.header
        return {
            "_".join(tidy(header[i]).lower().split()): cells[row]
            for i, cells in self._metadata.items()
            if cells[row]
        }

    def patient(self, row: int) -> str | None:
        """As the sheet gives it, or else a pseudonym for those whom it knows only by number or name."""
        return self.identities[row].patient or self._pseudonyms.get(row)

    def notices(self) -> list[str]:
        sheet, said = self._sheet, []

        def titles(*kinds: Kind) -> str:
            return ", ".join(sheet.header[i] for i, kind in sorted(self._withheld.items()) if kind in kinds)

        if left_out := titles("number", "name", "birth", "code", "other"):
            said.append(
                f"Left out of the lake, since they may identify a patient: {left_out}. "
                "The option `keep_column` stores one anyway"
            )
        if dates := titles("date"):
            said.append(f"Only the month of {dates} is stored, where the date leaves no doubt about it")
        if codes := titles("code"):
            why = "the key makes the ids" if self._hides_patients else "to use one, call the column `id`"
            said.append(f"Not taken as the videos' ids: {codes} ({why})")
        if not self._hides_patients and any(re.search(r"\d{6}", cell) for cell in sheet["id"]):
            said.append(
                f"{sheet.title('id')} gives the videos' ids, which are stored and shown. If those are the "
                "hospital's numbers, use the option `neutral_ids=KEY.csv`"
            )
        if self._pseudonyms and not self._hides_patients:
            said.append(
                "Its patients got pseudonyms that hold only within this sheet, so keep it for erasing them. "
                "The option `neutral_ids` knows a patient in every dataset"
            )
        return [f"{sheet.name}: {notice}" for notice in said]

    def _identity(self, row: int) -> Identity:
        def cells(kind: Kind) -> list[str]:
            found = (self._sheet.columns[i][row] for i, its in sorted(self._kinds.items()) if its == kind)
            return [tidy(cell).removesuffix(".0") for cell in found if not is_blank(cell)]

        patient = tidy(self._sheet["patient"][row]) if self._has_patients else ""
        return Identity(
            patient, next(iter(cells("number")), ""), " ".join(cells("name")), " ".join(cells("birth"))
        )

    def _grouped(self, dataset: str) -> dict[int, str]:
        """By row. A pseudonym comes from the patient's first video, so it tells nothing of who they are."""
        groups = defaultdict(list)
        for row, identity in enumerate(self.identities):
            if not identity.patient and (known_as := identity.number or identity.name):
                groups[patient_key(known_as), "" if identity.number else identity.born].append(row)
        pseudonyms: dict[int, str] = {}
        for rows in groups.values():
            first = natsorted(self._sheet["id"][row] or self._sheet["video"][row] for row in rows)[0]
            digest = fingerprint("patient", dataset, first)
            pseudonyms |= dict.fromkeys(rows, PSEUDONYM_PREFIX + digest[:12])
        return pseudonyms

"""Which columns of a list of cases identify a patient, going by their titles and then by their cells."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Literal

from surglake.readers.names import fold

Kind = Literal["number", "name", "birth", "date", "code", "other"]
"""The patient's number, name and date of birth; the day of the surgery; some other id; any other detail."""

_OWNER = r"(?:patient(?:en|s)?|pat|pt|subject|paciente|paziente)"
_NUMBER = r"(?:id|no|nr|num|number|nummer|#)"
_TITLES: dict[Kind, str] = {
    "number": rf"{_OWNER}?(?:mrn|nhs|chi|ipp|urn|pid|medicalrecord|medrec){_NUMBER}?"
    rf"|(?:hospital|chart|unit)(?:no|nr|num|number|#)|hospitalpatientid|{_OWNER}{_NUMBER}",
    "name": rf"{_OWNER}?(?:(?:full|first|last|given|family|middle|maiden|sur|fore|vor|nach|familien)?names?"
    r"|prenom|nom|nombre|apellidos?|cognome|nome)|nameofpatient",
    "birth": rf"{_OWNER}?(?:dob|born|.*birth.*|.*geburt.*|geb(?:dat(?:um)?)?|.*naissance|.*nacimiento)",
    "date": r"(?:surgery|operation|procedure|recording|case|op)?(?:date|datum)"
    r"|dateof(?:surgery|operation|procedure|recording|case|op)",
}
_PERSONAL_WORD = re.compile(
    r"names?|surname|initials|mrn|dob|ssn|social|insur\w*|versich\w*|policy|passport|licen[cs]e|accession"
    r"|address|adresse|street|stra(?:ss|ß)e|city|town|wohnort|zip\w*|postcode|postal|plz|(?:tele)?phone|tel"
    r"|telefon|mobile|fax|e?mail|contact|kin|guardian|employer|serial|url|dates?|datum|death|nhs"
    r"|notes?|comments?|remarks?|bemerkung\w*|kommentar\w*|path|file\w*|folder"
)
_CODE_WORD = re.compile(r"\w*(?:uid|nummer)|id|identifier|no|nr|number|code|#|alias|pseudonym")
_SETTING_WORD = re.compile(
    r"surgeon|operator|operateur|assistant|resident|attending|hospital|site|cent(?:re|er)|clinic|procedure"
    r"|operation|surgery|diagnosis|indication|device|camera|scope|room|theatre|or|icd\w*|ops|cpt|protocol"
)
"""Such a column is about the surgery and its setting, so a name or a code in it is not the patient's."""
_PERSONAL_CELL = re.compile(
    r"\S@\S+\.\w|(?<![\d.,])\d{6}|\d\d[ -]\d{3,4}[ -]\d{3}|\d{3}-\d\d-\d{4}"
    r"|(?<![\d.])\d{1,4}([./-])\d\d?\1\d{2,4}(?![\d.])|\d\d?[ -][^\W\d]{3,9}[ -]\d{2,4}"
)
"""An email address, a long number, a telephone number or a day."""
_MEASURE_WORD = re.compile(r"frames?|fps|bytes|size|bitrate|ms|s|duration")
_BLANKS = frozenset(("", "na", "nan", "none", "null", "unknown", "?", "-", "0"))


def kind_of_title(title: str) -> Kind | None:
    """The kinds that a title settles by itself."""
    folded = fold(title[:80])
    return next((kind for kind, pattern in _TITLES.items() if re.fullmatch(pattern, folded)), None)


def kind_of_column(title: str, cells: Sequence[str]) -> Kind | None:
    """None if nothing suggests that it identifies anybody."""
    if kind := kind_of_title(title):
        return kind
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", title[:80])).lower()
    words = re.findall(r"[^\W\d_]+|#", spaced)
    filled = [cell[:500] for cell in cells if not is_blank(cell)]

    def has(pattern: re.Pattern[str]) -> bool:
        return any(map(pattern.fullmatch, words))

    if has(_SETTING_WORD):
        words = [word for word in words if word != "name"]
    elif has(_CODE_WORD) and 2 * len(set(filled)) > len(filled):
        return "code"
    elif are_names(filled):
        return "other"
    has_personal_cell = not has(_MEASURE_WORD) and any(map(_PERSONAL_CELL.search, filled))
    return "other" if has(_PERSONAL_WORD) or has_personal_cell else None


def are_names(cells: Sequence[str]) -> bool:
    """Whether they are mostly unlike each other, and written as `Jane Doe` or `DOE, Jane` is."""

    def is_name(cell: str) -> bool:
        words = re.split(r"[ ,^_]+", cell)
        return sum(word[:1].isupper() for word in words) >= 2 and not re.search(r"\d|^(Dr|Prof)\b", cell)

    return 2 * len({cell for cell in cells if is_name(cell)}) > len(cells)


def is_blank(cell: str) -> bool:
    """What stands for a missing value must not make one patient of many."""
    return fold(cell) in _BLANKS

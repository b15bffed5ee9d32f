"""A ward's folder as a recorder and a hospital's spreadsheet leave it. Every detail in it is invented."""

import csv

from tests.case_folder import HEADER
from tests.lake_contents import holding
from tests.numbered_videos import write_video

COLUMNS = (
    *("File", "Patient ID", "Patient name", "MRN", "Date of birth", "Address", "E-mail", "Accession no"),
    *("Surgery date", "Who", "Ref", "Notes", "Surgeon", "BMI"),
)
PEOPLE = {
    "Doe": ("Doe, Jane", "4471902", "1961-03-04"),
    "Müller": ("Müller, Ottilie", "5582013", "1958-11-23"),
    "Quill": ("Quill, Zebedee", "6693124", "1974-07-19"),
}
FILES = {"Doe_Jane_left": "Doe", "Doe_Jane_right": "Doe", "Müller Ottilie": "Müller", "Quill-Z 2024": "Quill"}


def row_of(file):
    name, mrn, born = PEOPLE[FILES[file]]
    number = list(FILES).index(file)
    return (
        *(
            f"{file}.mp4",
            f"HOSP-{mrn[::-1]}",
            name,
            mrn,
            born,
            f"{number} Larkspur Lane",
            f"x{mrn}@example.org",
        ),
        *(f"ACC77{number}", f"2024-03-1{number + 3}", name.upper(), f"tel 079 555 12{number}4"),
        *("rang the daughter", "A", 24 + number),
    )


def write_sheet(folder, columns=COLUMNS):
    with (folder / "videos.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, columns, extrasaction="ignore")
        writer.writeheader()
        writer.writerows(dict(zip(COLUMNS, row_of(name), strict=True)) for name in FILES)


def write_ward(folder):
    for number, file in enumerate(FILES):
        write_video(folder / f"{file}.mp4", 10, first=50 * number, tags={"title": file})
    (folder / "labels.csv").write_text(HEADER + "".join(f"{file},0,2,Open\n" for file in FILES))
    write_sheet(folder)
    return folder


def identifiers_of(*people):
    """Long enough not to turn up by chance among compressed bytes."""
    cells = {cell for file, person in FILES.items() if person in people for cell in row_of(file)[:11]}
    names = {word.strip(",") for person in people for word in PEOPLE[person][0].split()}
    files = {file for file, person in FILES.items() if person in people}
    return sorted(word for word in cells | names | files if len(word) > 4)


def leaks(lake, *people):
    return holding(lake, *identifiers_of(*people or PEOPLE), "daughter")

"""Where the lake keeps HTML reports. They name videos, so they go when one is erased or renamed."""

from surglake.lake.layout import REPORTS
from surglake.storage import Location
from surglake_schemas.records import fingerprint


def report_folder(root: Location, dataset: str) -> Location:
    return root / REPORTS / fingerprint(dataset)


def delete_reports(root: Location, dataset: str) -> int:
    """Returns how many there were. `evaluate` writes them again."""
    folder = report_folder(root, dataset)
    count = len(folder.walk())
    folder.delete_folder()
    return count

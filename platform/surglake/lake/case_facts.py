"""Who operated, where and when: the columns of `videos.csv` that cohorts are grouped by."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import TYPE_CHECKING

from surglake.lake.rows import Row
from surglake.readers.months import months_of
from surglake.readers.names import fold
from surglake_schemas.records import Video

if TYPE_CHECKING:
    from surglake.lake import Lake

_EVENTS = ("surgery", "operation", "procedure", "recording", "case", "op")
COLUMNS = {
    "surgeon": ("surgeon", "surgeon id", "surgeon name", "primary surgeon", "lead surgeon", "operator"),
    "site": ("site", "site id", "hospital", "centre", "center", "clinic"),
    "month": ("month", "date", *(name for e in _EVENTS for name in (f"{e} date", f"date of {e}"))),
}
"""For each grouping, the names that its column may have. The first that a video has counts."""


def case_facts(lake: "Lake") -> Iterator[Row]:
    for dataset, group in groupby(lake.videos(), lambda video: video.dataset):
        videos = list(group)
        facts = {
            "surgeon": _one_spelling(written(videos, "surgeon")),
            "site": _one_spelling(written(videos, "site")),
            "month": months_of(written(videos, "month")),
        }
        for position, video in enumerate(videos):
            yield {"dataset": dataset, "video_id": video.video_id} | {
                name: column[position] for name, column in facts.items()
            }


def written(videos: Sequence[Video], grouping: str) -> list[str]:
    """Each video's cell, as the sheet had it. Empty if it has none."""
    names = [fold(name) for name in COLUMNS[grouping]]
    rows = ({fold(name): cell.strip() for name, cell in video.metadata.items()} for video in videos)
    return [next(filter(None, map(row.get, names)), "") for row in rows]


def _one_spelling(cells: Sequence[str]) -> list[str | None]:
    """`Dr. Li` and `dr li` are one person, under the commonest spelling."""
    spellings: dict[str, str] = {}
    for cell, _ in Counter(cells).most_common():
        spellings.setdefault(fold(cell), cell)
    return [spellings[fold(cell)] or None for cell in cells]

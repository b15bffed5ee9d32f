"""What the lake holds under an id that has left the source."""

from collections.abc import Collection, Mapping

from surglake.lake import Lake
from surglake.lake.mentions import Mentions
from surglake.lake.rows import Row
from surglake_schemas.tables import FAILURES, TABLES, VIDEOS, SampleTable

_NAME = ("dataset", "video_id")
_ROW_TABLES = [t for t in TABLES.values() if "video_id" in t.schema.names and not isinstance(t, SampleTable)]


def carry_over(lake: Lake, dataset: str, new_ids: Mapping[str, str]) -> None:
    """Labels, their history and scores follow a video from its old id to its new one."""
    mentions = Mentions(new_ids)

    def renamed(row: Row) -> Row:
        if row["dataset"] != dataset:
            return row
        return {**mentions.replaced_in(row), "video_id": new_ids.get(row["video_id"], row["video_id"])}

    for table in _ROW_TABLES if new_ids else ():
        held = set(lake.rows.read(table, dataset=dataset)["video_id"].unique().to_pylist())
        if table not in (VIDEOS, FAILURES) and (moving := held & new_ids.keys()):
            lake.rows.delete(table, _NAME, [(dataset, new_ids[old]) for old in moving])
            lake.rows.update(table, renamed)


def remove_videos(lake: Lake, dataset: str, video_ids: Collection[str], keep_rows: bool = False) -> None:
    """From the current version of every table. Nothing is banned. `keep_rows` leaves `videos` alone."""
    if not video_ids:
        return
    names = [(dataset, video_id) for video_id in video_ids]
    for table in TABLES.values():
        if isinstance(table, SampleTable):
            lake.samples.remove(table, dataset, video_ids)
        elif table in _ROW_TABLES and table is not VIDEOS:
            lake.rows.delete(table, _NAME, names)
    if not keep_rows:
        lake.rows.delete(VIDEOS, VIDEOS.keys, names)

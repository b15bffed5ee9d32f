"""Changing a stored video's split. Those of its patient, and copies of its footage, go with it."""

from collections.abc import Callable, Collection
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from surglake.lake.rows import Key, Row
from surglake.lake.subjects import subjects
from surglake_schemas.errors import UsageError
from surglake_schemas.records import Split, Video, video_key
from surglake_schemas.tables import VIDEOS

if TYPE_CHECKING:
    from surglake.lake import Lake


def kin_of(lake: "Lake", dataset: str, video_id: str) -> list[Video]:
    """The video, and every other of the lake with its patient or its footage."""
    videos = lake.videos()
    subject = subjects(lake, videos)
    if (own := subject.get(video_key(dataset, video_id))) is None:
        raise UsageError(f"There is no video {video_id!r} in dataset {dataset!r}")
    return [video for video in videos if subject[video.key] == own]


def choose_split(lake: "Lake", dataset: str, video_id: str, split: Split) -> None:
    """A person's choice, which later ingests keep whatever the source's files say."""
    ours = {video.video_id for video in kin_of(lake, dataset, video_id) if video.dataset == dataset}
    _change(lake, dataset, ours, lambda rows: [row | {"split": split, "split_chosen": True} for row in rows])


def join_a_split(lake: "Lake", dataset: str, video_id: str) -> None:
    """For a video that has got its first labels. It joins training, unless it or its kin have a split."""
    if any(lake.rows.read(VIDEOS, dataset=dataset, video_id=video_id)["split"].to_pylist()):
        return

    def joined(rows: list[dict[str, object]]) -> list[dict[str, object]]:
        split = next((row["split"] for row in rows if row["split"]), "train")
        return [row | {"split": split} for row in rows if not row["split"]]

    ours = {video.video_id for video in kin_of(lake, dataset, video_id) if video.dataset == dataset}
    _change(lake, dataset, ours, joined)


def _change(
    lake: "Lake",
    dataset: str,
    video_ids: Collection[str],
    edit: Callable[[list[dict[str, object]]], list[dict[str, object]]],
) -> None:
    def decide(videos: pa.Table) -> tuple[list[Row], list[Key]]:
        ours = (pc.field("dataset") == dataset) & pc.field("video_id").isin(list(video_ids))
        rows = videos.filter(ours).to_pylist()
        return [row for row in edit(rows) if row not in rows], []

    lake.rows.transact(VIDEOS, decide)

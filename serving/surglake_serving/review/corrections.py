"""A person's changes to one video's phases, and the versions that they leave."""

from collections.abc import Iterable
from typing import Annotated, Any

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel, Field, StringConstraints

from surglake.lake import Lake
from surglake.lake.label_versions import Version, footage_since
from surglake.lake.rows import Key, Row
from surglake.lake.splits import join_a_split
from surglake_schemas.errors import UsageError
from surglake_schemas.records import Interval, Origin, Video
from surglake_schemas.tables import VIDEOS

MAX_SEGMENTS = 20_000

Name = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200, pattern=r"^[^\x00-\x1f]*$")
]
Seconds = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class Change(BaseModel):
    author: Name
    base_version: int = Field(ge=0, description="The label version that was seen; 0 if there was none.")


class Correction(Change):
    segments: list[tuple[Seconds, Seconds, Name, Origin]] = Field(max_length=MAX_SEGMENTS)


class Restoration(Change):
    version: int


def current_labels(lake: Lake, video: Video, version: int | None = None) -> dict[str, Any]:
    """What the editor starts from: the current version, unless another is named."""
    versions = lake.labels.history(video.dataset, video.video_id)
    return {
        **described(next((v for v in versions if v.number == version), versions[-1])),
        "latest_version": versions[-1].number,
        "split": video.split,
        "phases": lake.dataset(video.dataset).phases,
    }


def history(lake: Lake, video: Video) -> dict[str, Any]:
    """Every version of this footage's labels, newest first, and the label file's phases."""
    versions = lake.labels.history(video.dataset, video.video_id)
    first = max(1, footage_since(versions))
    return {
        "versions": [described(version) for version in reversed(versions) if version.number >= first],
        "file": described(lake.labels.file_version(video.dataset, video.video_id)),
    }


def within_video(video: Video, intervals: list[Interval], earlier: Iterable[Interval]) -> list[Interval]:
    """Labels from a file may run a little past the last frame, so the `earlier` ones set the limit too."""
    limit_s = max([video.duration_s or 0, *(interval.end_s for interval in earlier)])
    if late := [interval.end_s for interval in intervals if interval.end_s > limit_s + 1e-6]:
        raise UsageError(f"A segment ends at {late[0]:g} s, but {video.video_id} ends at {limit_s:g} s")
    return intervals


def correct(lake: Lake, video: Video, correction: Correction) -> int:
    versions = lake.labels.history(video.dataset, video.video_id)
    earlier = [
        i for version in versions if version.number >= correction.base_version for i in version.intervals
    ]
    # An adjudicator starts from what the annotators gave.
    people = lake.annotators.read(video.dataset, video.video_id).get(video.video_id, {})
    earlier += [interval for theirs in people.values() for interval in theirs]
    intervals = within_video(video, [Interval(*segment) for segment in correction.segments], earlier)
    return lake.labels.correct(
        video.dataset, video.video_id, intervals, correction.author, correction.base_version
    )


def update_video(lake: Lake, video: Video) -> None:
    """Bring the video's row into line with its labels, after any change to them."""
    versions = lake.labels.history(video.dataset, video.video_id)
    if any(interval.origin != "model" for interval in versions[-1].intervals):
        join_a_split(lake, video.dataset, video.video_id)

    def read_again(videos: pa.Table) -> tuple[list[Row], list[Key]]:
        ours = (pc.field("dataset") == video.dataset) & (pc.field("video_id") == video.video_id)
        return [row | {"label_hash": None} for row in videos.filter(ours).to_pylist()], []

    # Release 0.1 dropped what a file said during a correction, so the next ingest must read it again.
    if not versions[-1].corrected and any(v.corrected and v.is_from_0_1 for v in versions):
        lake.rows.transact(VIDEOS, read_again)


def described(version: Version) -> dict[str, Any]:
    return {
        "version": version.number,
        "author": version.saved_by,
        "labelled_at": version.saved_at and version.saved_at.isoformat(),
        "corrected": version.corrected,
        "segments": version.intervals,
    }

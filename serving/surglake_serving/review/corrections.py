"""A person's edit of one video's phases."""

from typing import Annotated, Any

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel, Field, StringConstraints

from surglake.lake import Lake
from surglake.scoring.names import match_names
from surglake_schemas.errors import UsageError
from surglake_schemas.records import Interval, Origin, Video
from surglake_schemas.tables import PHASE_LABELS, VIDEOS

MAX_SEGMENTS = 20_000

Name = Annotated[
    str, StringConstraints(min_length=1, max_length=200, pattern=r"^[^\x00-\x1f]*[^\x00-\x20][^\x00-\x1f]*$")
]
Seconds = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class Correction(BaseModel):
    author: Name
    base_version: int = Field(ge=0, description="The label version that was edited; 0 if there was none.")
    segments: list[tuple[Seconds, Seconds, Name, Origin]] = Field(max_length=MAX_SEGMENTS)


def current_labels(lake: Lake, video: Video) -> dict[str, Any]:
    """The segments and their version, from one read, so that they belong together."""
    rows = (
        lake.rows.read(PHASE_LABELS, dataset=video.dataset, video_id=video.video_id)
        .sort_by("start_s")
        .to_pylist()
    )
    first = rows[0] if rows else {}
    return {
        "split": video.split,
        "version": first.get("label_version", 0),
        "author": first.get("author"),
        "labelled_at": first["labelled_at"].isoformat() if rows else None,
        "segments": [(row["start_s"], row["end_s"], row["phase"], row["origin"]) for row in rows],
    }


def save(lake: Lake, video: Video, correction: Correction) -> None:
    """Raises LabelConflict if someone else has saved since `base_version`."""
    # Labels from a file may run a little past the last frame.
    limit_s = max(
        [video.duration_s or 0, *(end_s for _, end_s, *_ in current_labels(lake, video)["segments"])]
    )
    if late := [end_s for _, end_s, *_ in correction.segments if end_s > limit_s + 1e-6]:
        raise UsageError(f"A segment ends at {late[0]:g} s, but {video.video_id} ends at {limit_s:g} s")
    names = match_names((name for _, _, name, _ in correction.segments), lake.dataset(video.dataset).phases)
    intervals = [
        Interval(start_s, end_s, names[name], origin) for start_s, end_s, name, origin in correction.segments
    ]
    lake.labels.correct(
        video.dataset, video.video_id, intervals, correction.author.strip(), correction.base_version
    )
    if video.split is None:
        _give_split(lake, video)


def _give_split(lake: Lake, video: Video) -> None:
    """A video labelled here for the first time joins training, unless its patient is in another split."""

    def decide(videos: pa.Table) -> tuple[list[dict[str, Any]], list[tuple[str]]]:
        rows = videos.filter(pc.equal(videos["dataset"], video.dataset)).to_pylist()
        theirs = (row["split"] for row in rows if video.patient and row["patient"] == video.patient)
        split = next(filter(None, theirs), "train")
        return [
            {**row, "split": split} for row in rows if row["video_id"] == video.video_id and not row["split"]
        ], []

    lake.rows.transact(VIDEOS, decide)

"""What to hide of a video in the lake, from its labels and from the models that have judged its footage."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from surglake.lake.redactions import read_redactions
from surglake.lake.samples import Stored
from surglake.run_lengths import Runs
from surglake.video.hiding import NOTHING, Hiding, Stretch, widened
from surglake_schemas.footage import UNSEEN
from surglake_schemas.records import Labels
from surglake_schemas.tables import PREDICTIONS, VIDEOS

if TYPE_CHECKING:
    from surglake.lake import Lake


def hiding_for(lake: "Lake", dataset: str, video_id: str, *, reveal: bool = False) -> Hiding:
    """Every picture of the video that leaves the lake for a person goes through this.

    It reads several tables, so keep the result for as long as you are at one video.
    `reveal` is for a user who has asked to see everything. What was redacted stays hidden from them too,
    since the video's own file still has it.
    """
    digests = lake.rows.read(VIDEOS, dataset=dataset, video_id=video_id)["content_hash"].to_pylist()
    redacted = sum((r for digest in digests for r in read_redactions(lake, digest).get(digest, ())), NOTHING)
    if reveal:
        return redacted
    marked = lake.labels.read(dataset, video_id).get(video_id, Labels()).out_of_body
    judged = judged_stretches(lake, dataset, video_id)
    stretches = (*((interval.start_s, interval.end_s) for interval in marked), *(judged or ()))
    return Hiding(stretches) + redacted


def shown_frames(frames: Stored, positions: Sequence[int], hiding: Hiding) -> list[bytes]:
    """The JPEGs at a few ascending positions, as they may be shown."""
    return list(map(hiding.jpeg, frames.take("jpeg", positions), frames.take("time_s", positions)))


def judged_stretches(lake: "Lake", dataset: str, video_id: str) -> list[Stretch] | None:
    """What any live model saw no surgery in, or else the newest model. None if no model has judged it.

    Stale predictions count: a redaction or a new sampling rate must not bring the room back into view.
    """
    every = lake.samples.all(PREDICTIONS)
    made = {s.slot.maker: s for s in every if (s.slot.dataset, s.slot.video_id) == (dataset, video_id)}
    if not made:
        return None
    live = {bundle.id for bundle in lake.models.live().values()}
    bundles = [bundle for bundle in lake.models.all() if bundle.id in made]
    found: list[Stretch] | None = None
    for bundle in sorted(bundles, key=lambda b: (b.id in live, b.manifest.created_at), reverse=True):
        if found is not None and bundle.id not in live:
            break
        if (unseen := _unseen(made[bundle.id], 1 / bundle.manifest.sampling.fps)) is not None:
            found = [*(found or ()), *unseen]
    return found


def _unseen(predictions: Stored, step_s: float) -> tuple[Stretch, ...] | None:
    """A picture without signal counts too: it may be a title card, or have frozen on a face."""
    rows = predictions.read(["time_s", "footage"])
    if rows["footage"].null_count == len(rows):
        return None
    times_s = rows["time_s"].to_numpy()
    edges_s = np.append(times_s, times_s[-1] + step_s)
    starts, ends, is_unseen = Runs.of(pc.is_in(rows["footage"], pa.array(UNSEEN)).to_numpy())
    return widened(edges_s[np.column_stack([starts, ends])[is_unseen]].tolist(), step_s)

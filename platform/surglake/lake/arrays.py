"""A dataset's features and labels as NumPy arrays, for a model of one's own."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from surglake.lake.samples import Stored, matrix
from surglake.timeline import phase_ids
from surglake_schemas.errors import SurglakeError, UsageError
from surglake_schemas.records import Labels
from surglake_schemas.tables import FEATURES, IMPORTED

if TYPE_CHECKING:
    from surglake.lake import Lake

_SPLITS = ("train", "val", "test", "all")


@dataclass(frozen=True, eq=False)
class VideoArrays:
    """One video, with a row for each sample. `video["phases"]` is the same as `video.phases`.

    Attributes:
        features: (samples, width) float32, as the `features` table holds them.
        phases: (samples,) int64 positions in `lake.dataset(name).phases`, and -1 where there is no label.
            A model's labels that nobody has confirmed count as none.
        times_s: (samples,) float64 seconds from the video's start.
    """

    features: np.ndarray
    phases: np.ndarray
    times_s: np.ndarray

    def __getitem__(self, name: str) -> np.ndarray:
        return vars(self)[name]


@dataclass(frozen=True)
class LabelledRows:
    """One video's rows in a table, and its labels. Small and picklable; nothing is read until asked."""

    stored: Stored
    labels: Labels
    phases: list[str]

    def grid(self) -> tuple[np.ndarray, np.ndarray]:
        """Each sample's phase id and time."""
        times_s = np.array(self.stored.read(["time_s"])["time_s"].to_numpy())
        return phase_ids(self.labels, times_s, self.phases), times_s

    def arrays(self) -> VideoArrays:
        return VideoArrays(matrix(self.stored.read(["vector"])["vector"]), *self.grid())


def feature_rows(
    lake: "Lake", dataset: str | None, split: str | None, backbone: str | None
) -> dict[str, LabelledRows]:
    dataset = lake.dataset(dataset).dataset
    if backbone is None:
        backbone = _only_source(lake, dataset)
    elif backbone != IMPORTED:
        backbone = lake.models.get(backbone, ["backbone"]).id
    remedy = "" if backbone == IMPORTED else f': call surglake.extract("features", model="{backbone}")'
    stored = lake.current(FEATURES, dataset, backbone)
    return labelled_rows(lake, dataset, split, stored, f"current features from {backbone}{remedy}")


def labelled_rows(
    lake: "Lake", dataset: str, split: str | None, stored: Mapping[str, Stored], what: str
) -> dict[str, LabelledRows]:
    """For every video of the split. To leave out one that lacks `what` would silently change a result."""
    if split is not None and split not in _SPLITS:
        raise UsageError(f"There is no split {split!r} (splits: {', '.join(_SPLITS)})")
    # A recorded stream has predictions, and nothing that they were made from.
    videos = lake.videos(dataset, None if split == "all" else split)
    wanted = [video.video_id for video in videos if not video.is_recording]
    if missing := [video_id for video_id in wanted if video_id not in stored]:
        raise SurglakeError(f"{len(missing)} of {len(wanted)} videos, such as {missing[0]}, have no {what}")
    labels, phases = lake.labels.read(dataset), lake.dataset(dataset).phases
    return {v: LabelledRows(stored[v], labels.get(v, Labels()), phases) for v in wanted}


def _only_source(lake: "Lake", dataset: str) -> str:
    slots = [stored.slot for stored in lake.samples.all(FEATURES)]
    sources = sorted({str(slot.maker) for slot in slots if slot.dataset == dataset})
    if not sources:
        raise SurglakeError(
            f'{dataset!r} has no features: call surglake.train("backbone", ...) and then '
            'surglake.extract("features", ...), or ingest features of your own'
        )
    if len(sources) > 1:
        raise UsageError(
            f"{dataset!r} has features from {', '.join(sources)}: choose with the option `backbone`"
        )
    return sources[0]

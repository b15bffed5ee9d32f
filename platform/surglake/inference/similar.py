"""The frames of other surgeries that are most like a given one, by their stored features.

A sketch of every frame is kept in memory: its main components, a byte each. The sketches name the few row
groups that are worth reading, and the features in those decide. Nothing is written to the lake.
"""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from threading import Lock

import numpy as np

from surglake.lake import Lake
from surglake.lake.log_files import in_parallel
from surglake.lake.samples import Stored, matrix
from surglake.models.feature_layout import split_features
from surglake.video.grid import ROUNDING_S
from surglake_schemas.errors import SurglakeError
from surglake_schemas.tables import FEATURES, IMPORTED

MEMORY_BYTES = 256 * 2**20
"""For the sketches. Beyond two million frames, only every second frame gets one, then every third."""
_COMPONENTS = 128
_FITTED_VIDEOS, _FITTED_FRAMES = 32, 4096
_SPARE_VIDEOS, _GROUPS_PER_VIDEO = 4, 2
_GROUP = FEATURES.rows_per_group
_TOOL_WEIGHT = 0.5


@dataclass(frozen=True)
class Moment:
    video_id: str
    frame_index: int
    time_s: float
    similarity: float
    """A cosine: 1 for the same picture."""


def describe(vectors: np.ndarray, tool_count: int) -> np.ndarray:
    """Vectors of unit length, which hold the look of each frame and its tools."""
    logits, appearance = split_features(np.nan_to_num(vectors), tool_count)
    return _unit(np.hstack([_unit(appearance), _TOOL_WEIGHT * (1 + np.tanh(logits / 2)) / 2]))


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.sqrt(np.einsum("ij,ij->i", rows, rows)).clip(1e-12)[:, None]


def _described(
    stored: Stored, tool_count: int, start: int = 0, stop: int | None = None
) -> Iterator[np.ndarray]:
    return (describe(matrix(rows[0]), tool_count) for rows in stored.batches(["vector"], _GROUP, start, stop))


@dataclass
class _Sketches:
    """Of one dataset's features from one source."""

    key: tuple[str, str, int]
    """The dataset, the source, and the step from one sketched frame to the next."""
    tool_count: int
    fitted_on: int
    axes: np.ndarray
    """(width, components), each scaled so that its values fill a byte."""
    scales: np.ndarray
    centre: np.ndarray
    codes: dict[str, np.ndarray] = field(default_factory=dict)
    """By the path of a video's first file: (frames, components) int8."""

    @classmethod
    def fit(cls, key: tuple[str, str, int], tool_count: int, videos: list[Stored]) -> "_Sketches":
        chosen = videos[:: math.ceil(len(videos) / _FITTED_VIDEOS)]

        def some(stored: Stored) -> np.ndarray:
            step = math.ceil(len(stored) * len(chosen) / _FITTED_FRAMES)
            return np.concatenate([rows[::step] for rows in _described(stored, tool_count)])

        frames = np.concatenate([some(stored) for stored in chosen])
        # Not centred, so that the direction which all frames share is among the components.
        axes = np.linalg.eigh(frames.T @ frames).eigenvectors[:, -_COMPONENTS:]
        components = frames @ axes
        centre = components.mean(axis=0)
        scales = np.maximum(1.5 * np.abs(components - centre).max(axis=0), 0.02) / 127
        return cls(key, tool_count, len(videos), axes / scales, scales, centre / scales)

    def sketch(self, stored: Stored) -> np.ndarray:
        codes = (
            np.rint(rows @ self.axes - self.centre).clip(-127, 127).astype(np.int8)
            for rows in _described(stored, self.tool_count)
        )
        return np.concatenate(list(codes))[:: self.key[2]].copy()

    def best_groups(self, query: np.ndarray, stored: Stored) -> tuple[float, list[int]]:
        """Roughly how alike its best frame is, and the row groups that are most likely to hold that frame."""
        scores = self.codes[stored.files[0].path] @ query
        groups = np.arange(len(scores)) * self.key[2] // _GROUP
        bests = np.maximum.reduceat(scores, firsts := np.flatnonzero(np.diff(groups, prepend=-1)))
        return float(bests.max()), groups[firsts[np.argsort(-bests)[:_GROUPS_PER_VIDEO]]].tolist()


class Moments:
    """Keep one, since its first search of a dataset reads all of that dataset's features."""

    def __init__(self, lake: Lake, memory_bytes: int = MEMORY_BYTES) -> None:
        self._lake, self._memory_bytes, self._turn = lake, memory_bytes, Lock()
        self._sketches: _Sketches | None = None

    def like(
        self, dataset: str, video_id: str, time_s: float, model: str | None = None, count: int = 8
    ) -> list[Moment]:
        """The nearest frame of each of `count` other videos, the nearest first.

        The features are those that `model` reads if it reads any, and else those that most videos have.
        """
        source, videos = self._features(dataset, video_id, model)
        tools = (
            []
            if source == IMPORTED or not (made := self._lake.models.get(source).manifest).spots_tools
            else made.tools
        )
        own = videos[video_id]
        row = max(0, int(np.searchsorted(own.read(["time_s"])[0].to_numpy(), time_s + ROUNDING_S)) - 1)
        [[query]] = _described(own, len(tools), row, row + 1)
        with self._turn:
            sketches = self._up_to_date(dataset, source, len(tools), videos)
            rough_query = query @ sketches.axes * sketches.scales**2
            rough = {v: sketches.best_groups(rough_query, videos[v]) for v in videos if v != video_id}
        # A video's best frame may be one that has no sketch.
        spare = _SPARE_VIDEOS if sketches.key[2] == 1 else 3 * _SPARE_VIDEOS
        likely = sorted(rough, key=lambda v: -rough[v][0])[: count + spare]
        found = (_nearest(videos[v], rough[v][1], query, len(tools)) for v in likely)
        return sorted(filter(None, found), key=lambda moment: -moment.similarity)[:count]

    def _features(self, dataset: str, video_id: str, model: str | None) -> tuple[str, dict[str, Stored]]:
        slots = [stored.slot for stored in self._lake.samples.all(FEATURES) if stored.slot.dataset == dataset]
        counts, bundles = Counter(slot.maker for slot in slots), self._lake.models.all()
        ages = {bundle.id: position for position, bundle in enumerate(bundles)}
        read = next((b.manifest.inputs.get(FEATURES.name) for b in bundles if b.id == model), None)
        sources = [slot.maker or "" for slot in slots if slot.video_id == video_id]
        for source in sorted(sources, key=lambda s: (s == read, counts[s], ages.get(s, -1)), reverse=True):
            if video_id in (videos := self._lake.current(FEATURES, dataset, source)):
                return source, videos
        raise SurglakeError(
            f"{video_id} has no stored features to search with: run `surglake predict --dataset {dataset}` "
            "with a model that reads video"
        )

    def _up_to_date(
        self, dataset: str, source: str, tool_count: int, videos: Mapping[str, Stored]
    ) -> _Sketches:
        """Files never change, so only new ones are read. What has left the lake is dropped."""
        step = math.ceil(sum(map(len, videos.values())) * _COMPONENTS / self._memory_bytes)
        key, sketches = (dataset, source, step), self._sketches
        if sketches is None or sketches.key != key or len(videos) > 2 * sketches.fitted_on:
            self._sketches = sketches = None  # Its memory is free before the next one grows.
            self._sketches = sketches = _Sketches.fit(key, tool_count, list(videos.values()))
        files = {stored.files[0].path: stored for stored in videos.values()}
        sketches.codes = {path: codes for path, codes in sketches.codes.items() if path in files}
        new = [path for path in files if path not in sketches.codes]
        sketches.codes |= zip(new, in_parallel(sketches.sketch, [files[path] for path in new]), strict=True)
        return sketches


def _nearest(stored: Stored, groups: list[int], query: np.ndarray, tool_count: int) -> Moment | None:
    """Among the frames of these row groups that have a picture."""
    moments, columns = [], ["vector", "frame_index", "time_s", "has_signal"]
    for group in groups:
        [rows] = stored.batches(columns, _GROUP, group * _GROUP, (group + 1) * _GROUP)
        has_signal = rows["has_signal"].fill_null(True).to_numpy()
        scores = np.where(has_signal, describe(matrix(rows["vector"]), tool_count) @ query, -np.inf)
        if has_signal[best := int(scores.argmax())]:
            place = rows["frame_index"][best].as_py(), rows["time_s"][best].as_py()
            moments.append(Moment(stored.slot.video_id, *place, float(scores[best])))
    return max(moments, key=lambda moment: moment.similarity, default=None)

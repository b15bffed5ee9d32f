"""A bounded sample of a dataset's frames, with all that the lake knows of each."""

from collections import Counter
from collections.abc import Sequence, Set
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from surglake.bundle import Bundle
from surglake.lake import Lake
from surglake.lake.log_files import in_parallel
from surglake.lake.samples import Stored, matrix
from surglake.models.feature_layout import split_features
from surglake.suggestions.pictures import look_of
from surglake.timeline import UNLABELLED, covered_by, phase_ids, phase_seconds, tool_presence
from surglake_schemas.footage import UNSEEN
from surglake_schemas.records import Dataset, Interval, Labels
from surglake_schemas.tables import FEATURES, PREDICTIONS, SampleTable

_WITH_FEATURES, _WITHOUT_FEATURES, _PER_SUGGESTION = 20_000, 600, 4
"""How many frames are looked at. Those without features have to be decoded."""
_LEAST_PER_VIDEO = 8
_STRANGE = 0.5
"""Features that are less like the average than this, as a share of the usual likeness, are of no surgery."""
_NEAR_S = 1e-3


class Candidates(NamedTuple):
    """Each array has a row for each frame."""

    video_ids: Sequence[str]
    tools: Sequence[str]
    """Those that the spotter knows; none without one."""
    video: np.ndarray
    """Positions in `video_ids`."""
    row: np.ndarray
    frame_index: np.ndarray
    time_s: np.ndarray
    looks: np.ndarray
    """Of unit length: the backbone's features, or else colours."""
    tool_logits: np.ndarray
    tool_labels: np.ndarray
    """For the same tools: 1, 0 or UNLABELLED."""
    phase: np.ndarray
    """Labelled, or else predicted, or else that of the nearest timestamp, or else ""."""
    doubt: np.ndarray
    """One minus the phase model's confidence; NaN without one."""
    has_tools: np.ndarray
    has_phase: np.ndarray
    is_skipped: np.ndarray
    may_be_surgery: np.ndarray
    is_judged: np.ndarray
    """A model has called it surgery."""


class Totals(NamedTuple):
    """Of the dataset's labels."""

    tool_frames: Counter[str]
    phase_seconds: Counter[str]


@dataclass(frozen=True)
class Sources:
    dataset: Dataset
    labels: dict[str, Labels]
    frames: dict[str, Stored]
    features: dict[str, Stored]
    tools: list[str]
    predictions: dict[str, Stored]
    test_videos: set[str]

    @classmethod
    def of(cls, lake: Lake, dataset: str) -> "Sources":
        """With the newest backbone and phase model that have been run on it. A spotter comes first."""
        models = lake.models.all()[::-1]
        spotters_first = sorted(models, key=lambda model: not model.manifest.spots_tools)
        backbone, features = _first_with_rows(lake, FEATURES, dataset, spotters_first)
        return cls(
            lake.dataset(dataset),
            lake.labels.read(dataset),
            lake.frames(dataset),
            features,
            backbone.manifest.tools if backbone and backbone.manifest.spots_tools else [],
            _first_with_rows(lake, PREDICTIONS, dataset, models)[1],
            {video.video_id for video in lake.videos(dataset, "test")},
        )

    def totals(self) -> Totals:
        totals = Totals(Counter(), Counter())
        for labels in (found for video_id, found in self.labels.items() if video_id not in self.test_videos):
            totals.tool_frames.update(tag.tool for tag in labels.tags if tag.present)
            totals.phase_seconds.update(phase_seconds(labels.confirmed.phases))
            for seen in labels.tools:
                totals.tool_frames[seen.name] += round(seen.end_s - seen.start_s)
        return totals

    def candidates(
        self, videos: Sequence[str], count: int, skip: Set[tuple[str, float]], random: np.random.Generator
    ) -> Candidates:
        """Of videos that all have features, or all have none."""
        has_features = videos[0] in self.features
        most = max(_WITH_FEATURES if has_features else _WITHOUT_FEATURES, _PER_SUGGESTION * count)
        share, offset = most / sum(len(self.frames[video_id]) for video_id in videos), random.random()

        def read(video_id: str) -> dict[str, np.ndarray]:
            length = len(self.frames[video_id])
            wanted = min(length, max(_LEAST_PER_VIDEO, round(share * length)))
            rows = ((np.arange(wanted) + offset) * length / wanted).astype(int)
            return self._of_video(video_id, rows, [time_s for v, time_s in skip if v == video_id])

        parts = in_parallel(read, videos)
        joined = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        looks = joined["looks"]
        looks /= np.linalg.norm(looks, axis=1, keepdims=True).clip(min=1e-12)
        if (usual := joined["may_be_surgery"]).any() and has_features:
            likeness = looks @ np.median(looks[usual], axis=0)
            usual &= joined["is_judged"] | (likeness >= _STRANGE * np.median(likeness[usual]))
        video = np.repeat(np.arange(len(videos)), [len(part["row"]) for part in parts])
        return Candidates(videos, self.tools if has_features else [], video, **joined)

    def _of_video(self, video_id: str, rows: np.ndarray, skipped_s: list[float]) -> dict[str, np.ndarray]:
        labels, features = self.labels.get(video_id, Labels()), self.features.get(video_id)
        columns = ["frame_index", "time_s", *(["vector", "has_signal"] if features else [])]
        table = (features or self.frames[video_id]).read(columns)
        times_s = table["time_s"].to_numpy()
        stamped = covered_by(_moments([stamp.start_s for stamp in labels.timestamps], 0.5), times_s)
        # What is labelled already tells what else is new.
        tagged = covered_by(_moments([tag.time_s for tag in labels.tags]), times_s)
        rows = np.union1d(rows, np.flatnonzero(tagged | stamped)[: len(rows)])
        table, times_s = table.take(rows), times_s[rows]
        may_be_surgery = ~covered_by(labels.out_of_body, times_s)
        if features:
            tool_logits, looks = split_features(matrix(table["vector"]), len(self.tools))
            may_be_surgery &= table["has_signal"].fill_null(True).to_numpy()
        else:
            looks = np.stack([look_of(jpeg) for jpeg in self.frames[video_id].take("jpeg", rows.tolist())])
            tool_logits = looks[:, :0]
        ids = phase_ids(labels, times_s, self.dataset.phases)
        phase = np.array([*self.dataset.phases, ""], object)[ids]
        if labels.timestamps:
            phase = np.where(ids == UNLABELLED, _nearest_names(labels.timestamps, times_s), phase)
        doubt, is_judged = np.full(len(rows), np.nan), np.zeros(len(rows), bool)
        if (predictions := self.predictions.get(video_id)) and len(predictions) == len(self.frames[video_id]):
            said = predictions.read(["phase", "confidence", "footage"]).take(rows)
            footage = said["footage"].fill_null("").to_numpy()
            may_be_surgery &= ~np.isin(footage, UNSEEN)
            doubt, is_judged = 1 - said["confidence"].to_numpy(), footage == "surgery"
            phase = np.where(ids == UNLABELLED, said["phase"].fill_null("").to_numpy(), phase)
        known = tool_presence(labels, times_s, self.dataset.tools) != UNLABELLED
        return {
            "row": rows,
            "frame_index": table["frame_index"].to_numpy(),
            "time_s": times_s,
            "looks": looks,
            "tool_logits": tool_logits,
            "tool_labels": tool_presence(labels, times_s, self.tools if features else []),
            "phase": phase,
            "doubt": doubt,
            "has_tools": known.any(axis=1),
            "has_phase": (ids != UNLABELLED) | stamped[rows],
            "is_skipped": covered_by(_moments(skipped_s), times_s),
            "may_be_surgery": may_be_surgery,
            "is_judged": is_judged,
        }


def _moments(times_s: Sequence[float], near_s: float = _NEAR_S) -> list[Interval]:
    return [Interval(time_s - near_s, time_s + near_s) for time_s in set(times_s)]


def _nearest_names(timestamps: Sequence[Interval], times_s: np.ndarray) -> np.ndarray:
    distances_s = np.abs(times_s[:, None] - [stamp.start_s for stamp in timestamps])
    names: np.ndarray = np.array([stamp.name for stamp in timestamps], object)[distances_s.argmin(axis=1)]
    return names


def _first_with_rows(
    lake: Lake, table: SampleTable, dataset: str, models: Sequence[Bundle]
) -> tuple[Bundle | None, dict[str, Stored]]:
    makers = {stored.slot.maker for stored in lake.samples.all(table) if stored.slot.dataset == dataset}
    found = ((model, lake.current(table, dataset, model.id)) for model in models if model.id in makers)
    return next(((model, rows) for model, rows in found if rows), (None, {}))

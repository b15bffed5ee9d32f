"""A phase model's input for one video of the lake: one vector per sample, its tables side by side."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from surglake.bundle import Bundle
from surglake.inference.encoding import Encoding, from_features, from_graphs, model_input
from surglake.lake import Lake
from surglake.lake.freshness import input_fingerprints
from surglake.lake.samples import Stored, matrix
from surglake.lake.stored_graphs import read_graphs
from surglake.timeline import tool_presence
from surglake_schemas.manifest import Manifest
from surglake_schemas.records import Labels, Video
from surglake_schemas.tables import FEATURES, SCENE_GRAPHS, TOOL_LABELS


@dataclass(frozen=True)
class VideoInputs:
    """Small and picklable; the rows are read by `load`."""

    video: Video
    labels: Labels
    stored: dict[str, Stored]

    def grid(self) -> tuple[np.ndarray, np.ndarray]:
        """Each sample's `frame_index` and `time_s`."""
        if not self.stored:
            indices = np.arange(self.video.frame_count)
            return indices, indices / self.video.sampling.fps
        rows = next(iter(self.stored.values())).read(["frame_index", "time_s"])
        return rows["frame_index"].to_numpy(), rows["time_s"].to_numpy()

    def has_signal(self) -> np.ndarray:
        """(T,) bool, as the picture finder saw each sample. All true if it was not asked."""
        column = next(iter(self.stored.values())).read(["has_signal"])["has_signal"]
        has_signal: np.ndarray = column.fill_null(True).to_numpy()
        return has_signal

    def encoding(self, model: Bundle) -> Encoding:
        """What `PhaseModel.encode` would make of the video's frames."""
        backbone = model.parents.get("backbone")
        return self._read(model.manifest, backbone.manifest if backbone else None)

    def load(self, manifest: Manifest) -> np.ndarray:
        """The (T, width) vectors alone, for a model that is still to be trained."""
        return self._read(manifest, None).vectors

    def _read(self, model: Manifest, backbone: Manifest | None) -> Encoding:
        if TOOL_LABELS.name in model.inputs:
            return Encoding(tool_presence(self.labels, self.grid()[1], model.tools).clip(min=0))
        features = graphs = None
        if FEATURES.name in model.inputs:
            rows = self.stored[FEATURES.name].read(["vector", "has_signal"])
            features = from_features(backbone, matrix(rows["vector"]), rows["has_signal"].to_pylist())
        if SCENE_GRAPHS.name in model.inputs:
            graphs = from_graphs(model, read_graphs(self.stored[SCENE_GRAPHS.name]))
        return model_input(features, graphs)


def video_inputs(lake: Lake, dataset: str, inputs: Mapping[str, str]) -> dict[str, VideoInputs]:
    """By id, the videos whose rows in all these tables are up to date."""
    tables = {
        t.name: lake.current(t, dataset, inputs[t.name]) for t in (FEATURES, SCENE_GRAPHS) if t.name in inputs
    }
    labels, possible = lake.labels.read(dataset), input_fingerprints(lake, dataset, inputs)
    return {
        video_id: VideoInputs(
            video, labels.get(video_id, Labels()), {n: t[video_id] for n, t in tables.items()}
        )
        for video in lake.videos(dataset)
        if (video_id := video.video_id) in possible and all(video_id in table for table in tables.values())
    }

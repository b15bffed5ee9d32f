"""A phase model's input for one video of the lake: one vector per sample, its tables side by side."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from surglake.lake import Lake
from surglake.lake.freshness import input_fingerprints
from surglake.lake.samples import Stored, matrix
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

    def load(self, manifest: Manifest) -> np.ndarray:
        """(T, width) float32: image features, then graph descriptors; or tool presence."""
        if TOOL_LABELS.name in manifest.inputs:
            return tool_presence(self.labels, self.grid()[1], manifest.tools).clip(min=0)
        parts = []
        if FEATURES.name in manifest.inputs:
            parts.append(matrix(self.stored[FEATURES.name].read(["vector"])["vector"]))
        if SCENE_GRAPHS.name in manifest.inputs:
            from surglake.graphs.descriptor import describe
            from surglake.graphs.stored import read_graphs

            graphs = read_graphs(self.stored[SCENE_GRAPHS.name])
            parts.append(describe(graphs, len(manifest.classes), manifest.network["embedding_width"]))
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)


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
